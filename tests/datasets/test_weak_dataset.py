from collections import Counter
from types import SimpleNamespace

import pytest

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import PolypDataset, SourceRatioSampler, WeakDataset
from mmseg_iboxcla.errors import UserError
from tests.helpers import make_rectangle_mask, write_file

pytestmark = pytest.mark.usefixtures('mmseg_scope')

LOAD = [dict(type='LoadImageFromFile', imdecode_backend='iboxcla'), dict(type='LoadLabels')]
BOXES = [*LOAD, dict(type='MaskToBox'), dict(type='BoxToMask'), dict(type='PackWeakInputs')]


def get_names(dataset):
    return {dataset.get_data_info(index)['name'] for index in range(len(dataset))}


def test_box_pipeline_discards_the_mask(data_root):
    dataset = PolypDataset(str(data_root / 'TrainDataset'), 'train', pipeline=BOXES)
    samples = [item['data_samples'] for item in dataset]
    assert all('gt_sem_seg' not in sample and 'gt_box_masks' in sample for sample in samples)
    assert dataset.metainfo['classes'] == ('background', 'polyp')


def test_holdout_is_disjoint_and_applies_only_to_training_data(data_root):
    root = str(data_root / 'TrainDataset')
    train = get_names(PolypDataset(root, 'train', holdout=0.2))
    val = get_names(PolypDataset(root, 'val', holdout=0.2, held_out_from=root))
    assert (len(train), len(val), train & val) == (14, 3, set())
    assert len(PolypDataset(str(data_root / 'TestDataset'), 'val', held_out_from=root)) == 5


def test_mask_share_and_share_select_the_same_images(data_root):
    root = str(data_root / 'TrainDataset')
    mixed = [item['data_samples'] for item in WeakDataset(root, mask_share=0.3, pipeline=BOXES)]
    masked = {sample.name for sample in mixed if 'gt_sem_seg' in sample}
    assert len(masked) == 5
    assert masked == get_names(WeakDataset(root, share=0.3))


def test_negatives_have_empty_boxes(data_root, tmp_path):
    write_file(tmp_path / 'a.jpg')
    dataset = WeakDataset(str(data_root / 'TrainDataset'), negatives=str(tmp_path), pipeline=BOXES)
    assert dataset.cumulative_sizes == [17, 18]
    assert len(dataset[17]['data_samples'].gt_instances) == 0


def test_annotated_boxes_take_precedence_over_masks(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    write_file(tmp_path / 'masks/a.png', make_rectangle_mask())
    write_file(tmp_path / 'boxes.csv', 'image,xmin,ymin,xmax,ymax,class\na.jpg,9,7,31,29,lesion')
    dataset = WeakDataset(str(tmp_path), pipeline=BOXES)
    assert dataset[0]['data_samples'].gt_instances.bboxes.tolist() == [[9, 7, 31, 29]]
    assert dataset.metainfo['classes'] == ('background', 'lesion')


@pytest.mark.parametrize(
    'step',
    [
        dict(type='RandomCrop', crop_size=8),
        dict(type='RandomApply', transforms=[dict(type='RandomRotate', prob=1, degree=9)]),
        dict(type='PackSegInputs'),
    ],
)
def test_pipeline_that_breaks_boxes_is_rejected(data_root, step):
    root = str(data_root / 'TrainDataset')
    with pytest.raises(UserError, match='does not preserve tight boxes'):
        PolypDataset(root, 'train', pipeline=[*BOXES[:3], step])
    assert len(PolypDataset(root, 'train', pipeline=[*LOAD, step])) == 16


@pytest.mark.parametrize(
    ('file', 'content', 'message'),
    [
        ('images/b.jpg', None, r'b\.jpg: this image has no mask\. Add one'),
        ('images/a.jpg', b'', r'a\.jpg: the image cannot be read.*Replace it'),
        (
            'masks/a.png',
            make_rectangle_mask(size=(40, 30)),
            r'a\.png: the label is for 40x30.*is 64x48',
        ),
    ],
)
def test_invalid_files_are_reported_by_name(tmp_path, file, content, message):
    write_file(tmp_path / 'images/a.jpg')
    write_file(tmp_path / 'masks/a.png', make_rectangle_mask())
    write_file(tmp_path / file, content)
    with pytest.raises(UserError, match=message):
        PolypDataset(str(tmp_path), pipeline=BOXES)[0]


def test_missing_directory_is_reported():
    with pytest.raises(UserError, match='nowhere: no such directory'):
        PolypDataset('nowhere')


class FakeDataset(SimpleNamespace):
    def __len__(self):
        return self.cumulative_sizes[-1]


@pytest.mark.parametrize('ranks', [1, 2])
def test_every_batch_on_every_rank_has_the_ratio(ranks, monkeypatch):
    seen = Counter()
    for rank in range(ranks):
        monkeypatch.setattr('mmengine.dataset.sampler.get_dist_info', lambda r=rank: (r, ranks))
        sampler = SourceRatioSampler(FakeDataset(cumulative_sizes=[8, 56]), (1, 3), seed=0)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            indices = list(sampler)
            assert len(indices) == len(sampler) == 32 // ranks
            assert {sum(i < 8 for i in indices[k : k + 8]) for k in range(0, len(indices), 8)} == {
                2
            }
            seen.update(indices)
    assert seen == {index: 2 if index < 8 else 1 for index in range(56)}


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(share=[0.5, 1]), r'share must be a number in \[0, 1\].*got \[0.5, 1\]'),
        (dict(mask_share=2), r'mask_share must be in \[0, 1\], got 2'),
    ],
)
def test_invalid_fraction_is_reported(arguments, message):
    with pytest.raises(UserError, match=message):
        WeakDataset('data', **arguments)


@pytest.mark.parametrize(
    ('sizes', 'ratio', 'message'),
    [([8, 9], [1, 0], r'2 numbers > 0.*got \[1, 0\]'), ([8, 8], [1, 1], r'got sizes \[8, 0\]')],
)
def test_invalid_ratio_is_reported(sizes, ratio, message):
    with pytest.raises(UserError, match=message):
        SourceRatioSampler(FakeDataset(cumulative_sizes=sizes), ratio, seed=0)
