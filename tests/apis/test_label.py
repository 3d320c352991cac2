import csv
import json

import numpy as np
import pytest

from mmseg_iboxcla.apis.label import label_boxes
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.structures.geometry import fill_boxes
from tests.annotations.test_formats import read_boxes
from tests.helpers import FIXTURE_MODEL, run_cli, write_file


def test_masks_stay_inside_their_boxes(tmp_path):
    write_dataset(tmp_path / 'boxes', 12, seed=3, masks=False)
    write_dataset(tmp_path / 'truth', 12, seed=3)
    out = tmp_path / 'out'
    assert run_cli('label', tmp_path / 'boxes', '--out', out, '--model', FIXTURE_MODEL).status == 0
    expected = read_boxes(tmp_path / 'boxes')
    assert read_boxes(out / 'annotations.json', None, tmp_path / 'boxes') == expected
    for name, boxes in expected.items():
        corners = np.array([box[:4] for box in boxes]).reshape(-1, 4)
        is_in_box = fill_boxes(corners, np.ones(len(boxes), int), 1, (128, 128))[0]
        assert not read_image(out / f'masks/{name}.png')[~is_in_box].any()
    assert json.loads(run_cli('score', out, tmp_path / 'truth', '--json').out)['Dice'] > 0.75


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """Three images, and a mock of SAM whose probability in a box is the box's `x1 / 10`."""

    def predict_boxes(image, boxes):
        return [np.full((y2 - y1, x2 - x1), x1 / 10) for x1, y1, x2, y2 in boxes.astype(int)]

    monkeypatch.setattr('mmseg_iboxcla.prior.sam.BoxPrompter', lambda *_, **__: predict_boxes)
    for name in 'abc':
        write_file(tmp_path / f'data/{name}.png')
    rows = 'a.png,8,0,60,40', 'b.png,0,0,60,40', 'c.png,9,0,60,20', 'c.png,4,24,60,40'
    write_file(tmp_path / 'data/boxes.csv', '\n'.join(['image,xmin,ymin,xmax,ymax', *rows]))
    return tmp_path / 'data'


def test_review_is_sorted_by_the_least_certain_box_with_the_ellipse_fallback_first(dataset):
    assert label_boxes(str(dataset), 'out').image_count == 3
    with open('out/review.csv', newline='') as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [['b.png', '0.0', '1'], ['c.png', '0.4', '2'], ['a.png', '0.8', '1']]
    fallback = read_image('out/masks/b.png')[:40, :60] > 0
    assert fallback.mean() == pytest.approx(np.pi / 4, abs=0.01)


def test_unreadable_image_is_reported_and_the_others_are_labeled(dataset):
    write_file(dataset / 'b.png', (dataset / 'b.png').read_bytes()[:200])
    result = run_cli('label', dataset, '--out', 'out')
    assert result.status == 1
    assert 'b.png' in result.err
    assert 'Labeled 2 images' in result.out


def test_conflicting_arguments_are_rejected(dataset):
    with pytest.raises(UserError, match='either --model or --sam'):
        label_boxes(dataset, 'out', FIXTURE_MODEL, sam='other')
    with pytest.raises(UserError, match='contains the input data'):
        label_boxes(dataset, dataset)
