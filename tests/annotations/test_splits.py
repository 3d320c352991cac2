import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmseg_iboxcla.annotations.groups import infer_video_id
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.annotations.splits import (
    find_group_ids,
    parse_split_name,
    select_split,
    split_holdout,
)
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.structures.records import Record
from tests.annotations import writers
from tests.annotations.test_formats import BOX
from tests.helpers import run_cli, write_file


@given(st.lists(st.integers(1, 40), min_size=2, max_size=12), st.integers(0, 99))
def test_holdout_never_splits_a_video(lengths, seed):
    records = [
        Record('', f'{video}/{frame}', '', video=f'video {video}')
        for video, length in enumerate(lengths)
        for frame in range(length)
    ]
    train, val = split_holdout(records, 0.2, seed)
    assert len(train) + len(val) == len(records)
    assert train
    assert val
    assert not {record.video for record in train} & {record.video for record in val}


@pytest.mark.parametrize(
    ('name', 'video'),
    [
        ('TrainValid/12/0001', 'TrainValid/12'),
        ('seq18_010', 'seq18'),
        ('train/exam_mp4-12_jpg.rf.0a1b', 'train/exam_mp4'),
        ('colon_frame_0012', 'colon'),
        ('train/12', None),
        ('cju0qkwl35piu0993l0dewei2', None),
    ],
)
def test_video_id_is_inferred_from_name(name, video):
    assert infer_video_id(name) == video


def get_split_names(data):
    records = read_annotations(data).records
    return [
        [r.name for r in select_split(records, split, 0.5)] for split in ('train', 'val', 'test')
    ]


@pytest.mark.parametrize(
    'writer', [writers.write_coco, writers.write_yolo, writers.write_voc, writers.write_csv]
)
def test_split_directories_assign_splits(writer, tmp_path):
    for directory in ('train', 'valid', 'test'):
        writers.write_dataset(writer, tmp_path / directory, {'a': [BOX]})
    assert get_split_names(tmp_path) == [['train/a'], ['valid/a'], ['test/a']]


def test_split_lists_assign_splits(tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path, {stem: [BOX] for stem in 'abc'})
    for name, stems in dict(trainval='a\nb', val='a', test='c').items():
        write_file(tmp_path / f'ImageSets/Main/{name}.txt', stems)
    assert get_split_names(tmp_path) == [['b'], ['a'], ['c']]


def test_check_lists_every_problem_at_once(tmp_path):
    writers.write_dataset(writers.write_yolo, tmp_path / 'train', {stem: [BOX] for stem in 'abc'})
    writers.write_dataset(writers.write_yolo, tmp_path / 'valid', {'d': [BOX, BOX], 'e': []})
    write_file(
        tmp_path / 'valid/images/d.jpg', read_image(tmp_path / 'train/images/a.jpg'), quality=98
    )
    write_file(tmp_path / 'train/labels/b.txt', '0 .5 .5 .1 .1\n0 nan .5 .1 .1\n0 1.3 .5 .1 .1')
    write_file(
        tmp_path / 'train/images/c.jpg', (tmp_path / 'train/images/c.jpg').read_bytes()[:900]
    )
    result = run_cli('check', tmp_path, '--json')
    report = json.loads(result.out)
    locations = {(p['file'].removeprefix(f'{tmp_path}/'), p['line']) for p in report['problems']}
    assert locations == {
        ('train/labels/b.txt', 2),
        ('train/labels/b.txt', 3),
        ('train/images/c.jpg', None),
        ('train/images/a.jpg', None),
    }
    assert (result.status, report['images'], report['empty']) == (1, 5, 1)
    assert report['splits'] == dict(train=3, val=2)
    assert report['box_side']['median'] == 20
    assert read_image(report['sheet']).shape[1] > 700


def test_convert_never_overwrites_its_input(tmp_path):
    labels = writers.write_dataset(writers.write_coco, tmp_path, {'a': [BOX]}) / 'labels.json'
    before = labels.read_bytes()
    assert 'one of the input files' in run_cli('convert', tmp_path, '--out', labels).err
    assert labels.read_bytes() == before


@pytest.mark.parametrize(
    ('name', 'split'),
    [
        ('TestEasyDataset', 'test'),
        ('TrainValid', 'train'),
        ('train2017', 'train'),
        ('test_unseen', 'test'),
        ('Hold-out', 'test'),
        ('dev', 'val'),
        ('eval', 'val'),
        ('dev_kit', None),
        ('intestine', None),
        ('Valve', None),
    ],
)
def test_split_names_are_parsed(name, split):
    assert parse_split_name(name) == split


YAML = 'names: [polyp]\n'


@pytest.mark.parametrize(
    'files',
    [
        {'data.yaml': YAML + 'train: images/x\nval: ../old/images/y\ntest: [images/z]'},
        {'data.yaml': YAML + 'train: ./images/x/\nval: images/y/\ntest: C:\\old\\images\\z'},
        {
            'data.yaml': YAML + 'train: one.txt\nval: two.txt\ntest: images/z',
            'one.txt': './images/x/a.jpg',
            'two.txt': './images/y/b.jpg',
        },
        {'ulcer_train.txt': 'a 1', 'ulcer_val.txt': 'b -1', 'ulcer_test.txt': 'c.jpg  1'},
        {'train.txt': 'x', 'dev.txt': 'y', 'holdout.txt': 'images/z/c.jpg masks/z/c.png'},
        {'splits.json': '{"train": ["a.jpg"], "validation": ["y/b"], "test": ["z"]}'},
        {'metadata.csv': 'image,split\na.jpg,train\nb.jpg,eval\nc.jpg,test'},
        {f'{s}.csv': f'image\n{n}.jpg' for n, s in dict(a='train', b='val', c='test').items()},
    ],
)
def test_every_declaration_of_splits_is_obeyed(files, tmp_path):
    writers.write_dataset(writers.write_yolo, tmp_path, {n: [BOX] for n in ('x/a', 'y/b', 'z/c')})
    for file, text in (dict.fromkeys(['data.yaml'], YAML) | files).items():
        write_file(tmp_path / file, text)
    annotations = read_annotations(tmp_path)
    assert [record.split for record in annotations.records] == ['train', 'val', 'test']
    assert annotations.problems == []


def test_split_list_discrepancies_are_counted(tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path, {stem: [BOX] for stem in 'abc'})
    write_file(tmp_path / 'train.txt', 'a\nb\nmissing')
    write_file(tmp_path / 'val.txt', 'b')
    annotations = read_annotations(tmp_path)
    assert [(r.name, r.split) for r in annotations.records] == [('a', 'train'), ('b', 'val')]
    messages = ' '.join(problem.message for problem in annotations.problems)
    for text in ('1 of its 3 lines', '1 of its training images', '1 labelled images'):
        assert text in messages


def test_validation_path_equal_to_training_path_is_ignored(tmp_path):
    writers.write_dataset(writers.write_yolo, tmp_path, {stem: [BOX] for stem in 'ab'})
    write_file(tmp_path / 'data.yaml', YAML + 'train: images\nval: images')
    assert [len(names) for names in get_split_names(tmp_path)] == [1, 1, 1]
    assert 'are the training images' in read_annotations(tmp_path).problems[0].message


def test_split_column_of_a_selected_file_is_obeyed(tmp_path):
    write_file(tmp_path / 'a.jpg')
    labels = write_file(tmp_path / 'a.csv', 'image,xmin,ymin,xmax,ymax,split\na.jpg,1,1,9,9,test')
    assert read_annotations(labels).records[0].split == 'test'


@pytest.mark.parametrize(
    ('names', 'group_count'),
    [
        (['clinic/1', 'clinic/2', 'clinic/3'], 3),
        (['seq1/1', 'seq1/2'], 1),
        (['seq1/7_positive_3', 'seq1/8_positive_3', 'seq2/9_positive_3'], 2),
        (['7-1/7-1_10', '7-1/7-1_11', '7-2/7-2_10'], 2),
        (['benign/benign_1', 'benign/benign_2', 'malignant/malignant_1'], 3),
        (['case1_1/shot_a', 'case1_2/shot_a', 'case2_1/shot_a'], 2),
        (['patient1/video1/1', 'patient1/video2/1', 'patient2/video1/1'], 2),
    ],
)
def test_coarsest_group_is_inferred_from_names(names, group_count, tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path, {name: [BOX] for name in names})
    assert len(set(find_group_ids(read_annotations(tmp_path).records))) == group_count
