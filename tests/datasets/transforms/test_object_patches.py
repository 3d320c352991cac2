import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmseg_iboxcla.datasets import RandomObjectPatches, WeakDataset
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.structures.geometry import extract_boxes
from mmseg_iboxcla.structures.records import IGNORE_INDEX
from tests.helpers import make_rectangle_mask, write_file

SIZE = (200, 160)
BOX = (30, 40, 70, 64)
DISABLED = dict(erase_prob=0, paste_prob=0, negative_paste_prob=0, decoy_prob=0)


def make_image(mask):
    """Draw objects at level 250 on a background at level 90."""
    return np.repeat(np.where(mask > 0, 250, 90).astype(np.uint8)[..., None], 3, axis=2)


def make_sample(label_type, box=BOX):
    mask = make_rectangle_mask(box, 2, SIZE)
    sample = dict(img=make_image(mask), seg_fields=[])
    if label_type != 'mask':
        sample.update(gt_bboxes=np.float32([box]), gt_bboxes_labels=np.array([2]))
    if key := dict(mask='gt_seg_map', prior='gt_prior').get(label_type):
        sample.update({key: mask, 'seg_fields': [key]})
    return sample


def find_visible_boxes(image):
    return sorted(extract_boxes((image[..., 0] > 170).view(np.uint8), 1)[0].tolist())


def assert_labels_match_image(sample):
    """Compare every label with the objects that are visible, to within the resampling error."""
    expected = find_visible_boxes(sample['img'])
    labels = [extract_boxes(sample[key], 1) for key in sample['seg_fields']]
    if 'gt_bboxes' in sample:
        labels.append((sample['gt_bboxes'], sample['gt_bboxes_labels']))
    assert labels
    for boxes, classes in labels:
        np.testing.assert_allclose(sorted(boxes.tolist()), expected, atol=1.5)
        assert len(classes) == len(boxes)


@pytest.mark.parametrize('label_type', ['boxes', 'mask', 'prior'])
@given(seed=st.integers(0, 999))
def test_labels_match_the_visible_objects_and_the_input_is_unchanged(label_type, seed):
    random.seed(seed)
    sample = make_sample(label_type)
    result = RandomObjectPatches(0.4, 0.7, 0.7, 0.7, size_range=(0.1, 0.25))(dict(sample))
    assert_labels_match_image(result)
    np.testing.assert_equal(sample, make_sample(label_type))


@pytest.mark.parametrize('label_type', ['boxes', 'mask', 'prior'])
@pytest.mark.parametrize(('key', 'object_count'), [('erase_prob', 0), ('paste_prob', 2)])
def test_erasing_removes_the_object_and_pasting_adds_one(label_type, key, object_count):
    random.seed(0)
    result = RandomObjectPatches(**DISABLED | {key: 1})(make_sample(label_type))
    assert len(find_visible_boxes(result['img'])) == object_count
    assert set(result.get('gt_bboxes_labels', ())) <= {2}


def test_a_large_object_is_not_erased():
    sample = make_sample('boxes', (20, 20, 140, 120))
    result = RandomObjectPatches(**DISABLED | dict(erase_prob=1))(dict(sample))
    np.testing.assert_equal(result, sample)


@pytest.mark.parametrize(
    'labels',
    [{}, dict(gt_tags=np.ones(2, bool)), dict(gt_seg_map=np.full(SIZE[::-1], IGNORE_INDEX))],
)
def test_samples_with_unknown_pixels_are_unchanged(labels):
    sample = dict(img=make_sample('boxes')['img'], **labels)
    np.testing.assert_equal(RandomObjectPatches(1, 1, 1, 1)(dict(sample)), sample)


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.parametrize('weak_label_steps', [[], [dict(type='MaskToBox')]])
def test_negative_samples_receive_objects_from_other_samples(weak_label_steps, tmp_path):
    mask = make_rectangle_mask(BOX, size=SIZE)
    write_file(tmp_path / 'data/images/a.png', make_image(mask))
    write_file(tmp_path / 'data/masks/a.png', mask)
    write_file(tmp_path / 'negatives/b.png', make_image(0 * mask))
    patches = dict(DISABLED, type='RandomObjectPatches', negative_paste_prob=1)
    pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadLabels'), *weak_label_steps, patches]
    dataset = WeakDataset(
        str(tmp_path / 'data'), negatives=str(tmp_path / 'negatives'), pipeline=pipeline
    )
    random.seed(0)
    sample = dataset[1]
    assert len(find_visible_boxes(sample['img'])) == 1
    assert ('gt_seg_map' in sample) == (not weak_label_steps)
    assert_labels_match_image(sample)


@pytest.mark.parametrize(('key', 'value'), [('erase_prob', 25), ('size_range', (0.3, 0.1))])
def test_invalid_arguments_are_named_with_their_value(key, value):
    with pytest.raises(UserError) as error:
        RandomObjectPatches(**{key: value})
    assert key in str(error.value)
    assert f'got {value}' in str(error.value)
