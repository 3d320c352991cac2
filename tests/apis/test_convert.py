import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.apis.convert import convert_dataset
from tests.annotations import writers
from tests.annotations.test_formats import read_mask
from tests.helpers import make_rectangle_mask, run_cli, write_file
from tests.mask_writers import make_stripes

boxes = st.builds(
    lambda x, y, width, height, label: (x / 2, y, x / 2 + width, y + height, label),
    *[st.integers(0, 20)] * 2,
    *[st.integers(2, 20)] * 2,
    st.sampled_from(['polyp', 'ulcer', 'lésion']),
)
images = st.tuples(
    st.lists(boxes, max_size=3),
    st.sampled_from([None, 'train', 'val', 'test']),
    st.sampled_from([None, 'P1', 'P2']),
    st.sampled_from([None, 'V1', 'V2']),
)


@pytest.mark.slow
@given(st.lists(images, min_size=1, max_size=6), st.sampled_from(['all.json', 'test.json']))
def test_convert_round_trips_boxes_splits_groups_and_negative_samples(expected, file):
    with tempfile.TemporaryDirectory() as directory:
        data, out = Path(directory, 'data'), Path(directory, file)
        lines = ['image,xmin,ymin,xmax,ymax,class,split,patient,video']
        for index, (image_boxes, *cells) in enumerate(expected):
            write_file(data / f'x{index}.jpg')
            for box in image_boxes or [[''] * 5]:
                lines.append(','.join([f'x{index}.jpg', *map(str, box), *(c or '' for c in cells)]))
        write_file(data / 'boxes.csv', '\n'.join(lines))
        source = convert_dataset(data, out)
        result = read_annotations(out, images=data)
    assert (result.classes, result.problems) == (source.classes, [])
    actual = [([b[:5] for b in r.boxes], r.split, r.patient, r.video) for r in result.records]
    assert actual == expected


def test_convert_keeps_splits_and_videos_that_names_imply(tmp_path):
    data = writers.write_dataset(
        writers.write_voc, tmp_path / 'd', {'val/seq1_0': [], 'seq2_0': []}
    )
    convert_dataset(data, tmp_path / 'out.json')
    records = read_annotations(tmp_path / 'out.json', images=data).records
    actual = [(r.split, r.video, r.has_declared_group) for r in records]
    assert actual == [(None, 'seq2', False), ('val', 'val/seq1', False)]


def test_convert_keeps_ignored_pixels(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    write_file(tmp_path / 'masks/a.png', make_stripes([1, 255, 2]))
    for source, out in ((tmp_path, 'first.json'), (tmp_path / 'first.json', 'second.json')):
        convert_dataset(source, tmp_path / out)
        assert np.array_equal(read_mask(tmp_path / out), make_stripes([1, 255, 2]))
    annotations = json.loads((tmp_path / 'second.json').read_text())['annotations']
    assert [item['iscrowd'] for item in annotations] == [0, 0, 1]


def read_tree(root):
    return {path: path.read_bytes() for path in root.rglob('*') if path.is_file()}


SCORE = ('score', 'out', 'data')
COMMANDS = [
    ('check', 'data', '--sheet'),
    ('convert', 'data', '--out'),
    *((*SCORE, f'--{kind}') for kind in ('csv', 'markdown', 'latex', 'report')),
]


@pytest.mark.slow
@pytest.mark.parametrize('command', COMMANDS)
def test_commands_replace_only_their_own_outputs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    box = (10, 8, 30, 28, 'polyp')
    writers.write_dataset(writers.write_yolo, tmp_path / 'data', dict(a=[box], b=[box]))
    for name in 'ab':
        write_file(tmp_path / f'out/{name}.png', make_rectangle_mask())
    writers.write_coco(tmp_path / 'other', dict(a=[box]))
    write_file(tmp_path / 'other/results.csv', 'name,age\nAnn,40\n')
    before = read_tree(tmp_path)
    for path in before:
        assert run_cli(*command, path).status == 1
    assert run_cli('compare', 'out', 'out', 'data').status == 0
    assert read_tree(tmp_path) == before
    assert [run_cli(*command, 'result').status for _ in range(2)] == [0, 0]
    after = read_tree(tmp_path)
    assert after.pop(tmp_path / 'result')
    assert after == before
