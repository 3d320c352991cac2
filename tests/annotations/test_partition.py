import json
import tempfile
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_iboxcla.annotations.partition import Partition
from mmseg_iboxcla.annotations.reader import read_annotations, read_image_directory
from tests.helpers import run_cli, write_file

HEADER = 'image,xmin,ymin,xmax,ymax,patient,video,split\n'


def make_scene(seed, size=(64, 48)):
    """Return a smooth image, which survives JPEG and resizing as a photograph does."""
    pixels = np.random.default_rng(seed).integers(40, 200, (3, 4, 3), dtype=np.uint8)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)


def write_rows(root, rows):
    """Write `(file, scene, patient, video, split)` rows as images and a CSV of boxes."""
    for file, scene, *_ in rows:
        write_file(root / file, make_scene(scene), quality=95)
    lines = (f'{file},5,5,30,30,{",".join(cells)}\n' for file, _, *cells in rows)
    write_file(root / 'boxes.csv', HEADER + ''.join(lines))
    return root


def get_files(records):
    return {Path(record.image).name for record in records}


samples = st.tuples(
    st.integers(0, 40),
    st.integers(0, 7),
    st.integers(0, 2),
    st.sampled_from(['', '', '', '', 'train', 'dev', 'test']),
    st.sampled_from(['png', 'jpg']),
)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(samples, min_size=6, max_size=20), st.booleans(), st.integers(0, 9))
def test_no_group_or_duplicate_spans_two_splits(entries, has_patients, seed):
    rows = [
        (f'im{i}.{suffix}', scene, f'P{patient}' * has_patients, f'V{patient}{video}', split)
        for i, (scene, patient, video, split, suffix) in enumerate(entries)
    ]
    with tempfile.TemporaryDirectory() as directory:
        partition = Partition([read_annotations(write_rows(Path(directory), rows))], 0.3, seed)
        splits = dict(partition.splits[0], train=partition.training_records[0])
    rows_by_split = {k: [r for r in rows if r[0] in get_files(v)] for k, v in splits.items()}
    for first, second in combinations(rows_by_split.values(), 2):
        for column in (0, 1, 2 if has_patients else 3):
            assert {row[column] for row in first}.isdisjoint(row[column] for row in second)
    assert rows_by_split['test'] == [row for row in rows if row[4] == 'test']
    assert all(row[4] != 'dev' for row in rows_by_split['train'])
    excluded_count = len(rows) - sum(map(len, rows_by_split.values()))
    assert partition.count_images()['excluded'] == excluded_count
    assert sum(int(problem.message.split()[0]) for problem in partition.problems) == excluded_count


def test_distinct_images_are_never_excluded(tmp_path):
    rows = [(f'im{i}.jpg', i, '', '', 'val' if i < 10 else 'train') for i in range(40)]
    partition = Partition([read_annotations(write_rows(tmp_path, rows))], 0.05)
    assert partition.count_images() == dict(train=30, val=10, test=0, excluded=0)


def test_faint_objects_on_one_background_are_not_duplicates(tmp_path):
    write_rows(tmp_path, [('a.png', 0, '', '', 'train'), ('b.png', 0, '', '', 'val')])
    for name, left in (('a', 10), ('b', 40)):
        pixels = np.full((48, 64), 100, np.uint8)
        pixels[20:26, left : left + 6] = 103
        write_file(tmp_path / f'{name}.png', pixels)
    assert Partition([read_annotations(tmp_path)], 0).count_images()['excluded'] == 0


@pytest.mark.parametrize('role', ['val', 'test'])
def test_separate_data_and_its_copies_are_excluded_from_every_source(role, tmp_path):
    write_rows(tmp_path / 'd/main', [(f'{name}.jpg', ord(name), '', '', '') for name in 'ab'])
    held_out = write_rows(tmp_path / 'd/other', [('c.jpg', 1, '', '', '')])
    write_file(tmp_path / 'unlabelled/resized.png', make_scene(1, (128, 96)))
    write_file(tmp_path / 'unlabelled/new.png', make_scene(2))
    sources = [
        read_annotations(tmp_path / 'd'),
        read_image_directory(tmp_path / 'unlabelled', False),
    ]
    partition = Partition(sources, 0, **{role: [read_annotations(held_out)]})
    assert list(map(get_files, partition.training_records)) == [{'a.jpg', 'b.jpg'}, {'new.png'}]


def test_patient_of_separate_data_is_excluded(tmp_path):
    write_rows(tmp_path / 'a', [('a.jpg', 0, 'P1', 'V1', ''), ('b.jpg', 1, 'P2', 'V2', '')])
    write_rows(tmp_path / 'b', [('c.jpg', 2, 'P1', 'V2', '')])
    partition = Partition(
        [read_annotations(tmp_path / 'a')], 0, val=[read_annotations(tmp_path / 'b')]
    )
    assert get_files(partition.training_records[0]) == {'b.jpg'}


def test_video_inferred_from_names_is_reported_but_keeps_its_declared_split(tmp_path):
    rows = [('train/exam_frame_1.jpg', 0, '', '', ''), ('valid/exam_frame_2.jpg', 1, '', '', '')]
    report = json.loads(run_cli('check', write_rows(tmp_path, rows), '--json').out)
    assert report['totals'] == dict(train=1, val=1, test=0, excluded=0)
    assert "share a patient or video, such as 'exam'" in report['problems'][0]['message']


REFUSED_ROWS = {
    'duplicate of': [('a.jpg', 0, '', '', 'train'), ('b.png', 0, '', '', 'val')],
    "'P1'": [('a.jpg', 0, 'P1', '', 'train'), ('b.jpg', 1, 'P1', '', 'test')],
    "got 'external'": [('a.jpg', 0, '', '', 'train'), ('b.jpg', 1, '', '', 'external')],
    'two splits': [('a.jpg', 0, '', '', 'train'), ('a.jpg', 0, '', '', 'test')],
}


def assert_check_and_train_refuse(data, message):
    for arguments in (['check', data], ['train', data, '--recipe', 'demo']):
        result = run_cli(*arguments)
        assert result.status == 1
        assert message in result.out + result.err


@pytest.mark.slow
@pytest.mark.parametrize('message', REFUSED_ROWS)
def test_check_and_train_refuse_invalid_splits(message, tmp_path):
    assert_check_and_train_refuse(write_rows(tmp_path, REFUSED_ROWS[message]), message)


@pytest.mark.slow
@pytest.mark.parametrize(('class_count', 'message'), [(0, 'no object'), (255, 'limit of 254')])
def test_check_and_train_refuse_class_count(class_count, message, tmp_path):
    rows = ['a.jpg,,,,,', 'b.jpg,,,,,', *(f'a.jpg,5,5,30,30,c{k}' for k in range(class_count))]
    write_file(tmp_path / 'a.jpg')
    write_file(tmp_path / 'b.jpg')
    write_file(tmp_path / 'boxes.csv', '\n'.join(['image,xmin,ymin,xmax,ymax,class', *rows]))
    assert_check_and_train_refuse(tmp_path, message)


@pytest.mark.slow
def test_train_excludes_held_out_images_and_prints_the_totals_of_check(tmp_path):
    rows = [(f'im{i}.jpg', i % 7, '', '', 'train' if i < 7 else 'val') for i in range(9)]
    data = write_rows(tmp_path / 'data', rows)
    write_file(data / 'forgotten.jpg')
    checked = run_cli('check', data)
    options = '--recipe', 'demo', '--epochs', 1, '--work-dir', tmp_path / 'run'
    trained = run_cli('train', data, *options)
    for result in (checked, trained):
        assert result.status == 0
        for text in ('train 5, val 2, test 0, excluded 2', '2 images are excluded', 'no label'):
            assert (result.out + result.err).count(text) == 1


@pytest.mark.slow
@pytest.mark.parametrize('role', ['val', 'test'])
def test_held_out_directory_inside_the_data_does_not_train(role, tmp_path):
    from mmseg_iboxcla import train_model

    write_rows(tmp_path / 'd/main', [(f'a{i}x.jpg', i, '', '', '') for i in range(5)])
    inner = write_rows(tmp_path / 'd/other', [(f'b{i}x.jpg', i + 5, '', '', '') for i in range(9)])
    runner = train_model(tmp_path / 'd', tmp_path / 'run', 'demo', epochs=1, **{role: inner})
    loaders = [runner.train_dataloader] + [runner.val_dataloader] * (role == 'test')
    datasets = (loader.dataset for loader in loaders)
    names = [d.get_data_info(index)['name'] for d in datasets for index in range(len(d))]
    assert sorted(names) == [f'main/a{i}x' for i in range(5)]
