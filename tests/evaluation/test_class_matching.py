import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_iboxcla.apis.score import score_predictions
from tests.annotations import writers
from tests.helpers import FIXTURE_MODEL, make_rectangle_mask, run_cli, write_file
from tests.mask_writers import VOC_PALETTE, make_stripes, write_palette_mask

NAMES = ['background', *(f'organ {letter}' for letter in 'zyxwvutsrq')]


def make_palette(seed):
    colors = np.random.default_rng(seed).permutation(VOC_PALETTE[1:64]).tolist()
    return [(0, 0, 0), *map(tuple, colors)]


def write_encoded_mask(path, indices, encoding, palette):
    if encoding == 'palette':
        return write_palette_mask(path, indices, palette)
    pixels = dict(
        gray=indices,
        gray16=indices.astype(np.uint16),
        gray_rgb=np.dstack([indices] * 3),
        rgb=np.array(palette, np.uint8)[indices],
    )
    write_file(path, pixels[encoding])


def score_overall(*arguments, **options):
    return score_predictions(*arguments, **options)['Overall']


class_sets = st.lists(st.lists(st.integers(1, 10), max_size=4, unique=True), min_size=1, max_size=3)
index_encodings = st.sampled_from(['gray', 'gray16', 'gray_rgb', 'palette'])
palettes = st.just(VOC_PALETTE) | st.integers(0, 99).map(make_palette)
index_pairs = st.tuples(st.tuples(index_encodings, palettes), st.tuples(index_encodings, palettes))
# An RGB mask has no indices, so the other side must have the same colors.
color_pairs = st.builds(
    lambda kinds, palette: [(kind, palette) for kind in kinds],
    st.sampled_from([('rgb', 'rgb'), ('rgb', 'palette'), ('palette', 'rgb')]),
    palettes,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(class_sets.filter(any), index_pairs | color_pairs, st.booleans(), st.booleans())
def test_perfect_predictions_score_one(image_classes, encodings, has_images, has_names):
    with tempfile.TemporaryDirectory() as directory:
        predictions, truth = Path(directory, 'predictions'), Path(directory, 'truth')
        for number, classes in enumerate(image_classes):
            for root, encoding in zip((predictions, truth), encodings, strict=True):
                write_encoded_mask(root / f'masks/x{number}.png', make_stripes(classes), *encoding)
            if has_images:
                write_file(truth / f'images/x{number}.jpg')
        if has_names and encodings[1][0] != 'rgb':
            write_file(truth / 'classes.txt', '\n'.join(NAMES))
        result = score_overall(predictions, truth)
    assert (result['Dice'], result['F1'], result.get('falseAlarms', 0)) == (1, 1, 0)


@pytest.mark.slow
@given(
    st.lists(st.integers(1, 10), min_size=1, max_size=4, unique=True), st.permutations(NAMES[1:])
)
def test_named_predictions_score_one_in_any_class_order(classes, model_classes):
    predicted = make_stripes([1 + model_classes.index(NAMES[k]) for k in classes])
    rows = [f'a.jpg,{8 * i},8,{8 * i + 8},40,{NAMES[k]}' for i, k in enumerate(classes)]
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        write_palette_mask(root / 'out/masks/a.png', predicted, VOC_PALETTE)
        write_file(root / 'out/classes.txt', '\n'.join(['background', *model_classes]))
        write_file(root / 'masks/masks/a.png', make_stripes(classes))
        write_file(root / 'masks/classes.txt', '\n'.join(NAMES))
        write_file(root / 'boxes/a.jpg')
        write_file(root / 'boxes/a.csv', '\n'.join(['image,xmin,ymin,xmax,ymax,class', *rows]))
        assert score_overall(root / 'out', root / 'masks')['Dice'] == 1
        assert score_overall(root / 'out/masks', root / 'boxes')['boxDice'] == 1


@pytest.mark.parametrize(('true', 'predicted'), [([1, 3], [3, 1]), ([2], [3]), ([1, 3], [2, 2])])
def test_wrong_classes_score_zero(true, predicted, tmp_path):
    write_file(tmp_path / 'truth/a.png', make_stripes(true))
    write_palette_mask(tmp_path / 'out/a.png', make_stripes(predicted), VOC_PALETTE)
    result = score_overall(tmp_path / 'out', tmp_path / 'truth')
    assert (result['Dice'], result['precision']) == (0, 0)


def test_binary_predictions_are_refused_for_several_classes(tmp_path):
    write_file(tmp_path / 'truth/a.png', make_stripes([1, 2]))
    write_file(tmp_path / 'out/a.png', make_stripes([255, 255]))
    assert (
        'match none of the ground truth'
        in run_cli('score', tmp_path / 'out', tmp_path / 'truth').err
    )


def test_palette_index_zero_is_a_class_of_colored_ground_truth(tmp_path):
    indices = make_stripes([1, 2])
    write_file(tmp_path / 'truth/a.png', np.array(VOC_PALETTE[1:4], np.uint8)[indices])
    write_palette_mask(tmp_path / 'out/a.png', indices, VOC_PALETTE[1:4])
    assert score_overall(tmp_path / 'out', tmp_path / 'truth')['Dice'] == 1


@pytest.mark.parametrize('writer', writers.WRITERS)
def test_predictions_are_scored_against_boxes_of_any_format(writer, tmp_path):
    box = (10, 8, 30, 28, 'polyp')
    data = writers.write_dataset(writer, tmp_path / 'data', dict(a=[box], b=[box], c=[], d=[]))
    corners = dict(a=box[:4], b=(10, 8, 15, 28), c=box[:4], d=(0, 0, 0, 0))
    for name in corners:
        write_file(tmp_path / f'out/{name}.png', make_rectangle_mask(corners[name]))
    result = run_cli('score', tmp_path / 'out', data, '--json', '--report', tmp_path / 'a.html')
    scores = json.loads(result.out)
    assert scores.pop('datasets') == {}
    assert scores == pytest.approx(
        dict(images=4, precision=1 / 3, recall=0.5, F1=0.4, boxDice=(1 + 0.4) / 2, falseAlarms=0.5)
    )
    assert 'b: box Dice 0.400' in (tmp_path / 'a.html').read_text()


def test_predictions_are_scored_against_tags(tmp_path):
    write_file(tmp_path / 'data/tags.csv', 'image,tags\na.jpg,ulcer\nb.jpg,\nc.jpg,')
    for name, value in dict(a=255, b=0, c=255).items():
        write_file(tmp_path / f'data/{name}.jpg')
        write_file(tmp_path / f'out/{name}.png', make_rectangle_mask(value=value))
    assert score_overall(tmp_path / 'out', tmp_path / 'data') == dict(images=3, tagAccuracy=2 / 3)


@pytest.mark.parametrize('label_file', ['', 'image,p,q\na.jpg,1,2'])
def test_photographs_are_never_scored_as_masks(label_file, tmp_path):
    write_file(tmp_path / 'data/a.jpg')
    write_file(tmp_path / ('data/a.csv' if label_file else 'data/.keep'), label_file)
    write_file(tmp_path / 'out/a.png', make_rectangle_mask())
    result = run_cli('score', tmp_path / 'out', tmp_path / 'data')
    assert (result.status, result.out) == (1, '')


def test_predictions_without_ground_truth_are_counted(tmp_path):
    for file in ('truth/a.png', 'out/a.png', 'out/b.png', 'out/c.png'):
        write_file(tmp_path / file, make_rectangle_mask())
    result = run_cli('score', tmp_path / 'out', tmp_path / 'truth')
    assert '2 predictions, such as b.png, have no ground truth' in result.err


@pytest.fixture
def soft_predictions(tmp_path):
    """Write maps that peak at the objects, and masks that cover half of each."""
    for name, right in dict(a=30, b=50).items():
        true_mask = make_rectangle_mask((10, 8, right, 28))
        write_file(tmp_path / f'truth/{name}.png', true_mask)
        write_file(tmp_path / f'out/probabilities/{name}.png', true_mask // 2)
        write_file(tmp_path / f'out/masks/{name}.png', make_rectangle_mask((10, 8, right, 18)))
    return tmp_path / 'out'


def test_dice_comes_from_masks_and_mean_dice_from_probabilities(soft_predictions, tmp_path):
    result = score_overall(soft_predictions, tmp_path / 'truth')
    assert result['Dice'] == pytest.approx(2 / 3)
    assert result['mDice'] == pytest.approx(1, abs=0.01)


def test_compare_thresholds_probabilities_beside_masks(soft_predictions, tmp_path):
    masks = soft_predictions / 'masks'
    result = run_cli('compare', masks, soft_predictions, tmp_path / 'truth', '--json')
    assert [item['difference'] for item in json.loads(result.out).values()] == [0, 0, 0]
    assert 'thresholded' in result.err


def test_compare_uses_box_dice_against_boxes(soft_predictions, tmp_path):
    boxes = dict(a=[(10, 8, 30, 28, 'polyp')], b=[(10, 8, 50, 28, 'polyp')])
    data = writers.write_dataset(writers.write_csv, tmp_path / 'data', boxes)
    result = run_cli('compare', soft_predictions, tmp_path / 'truth', data)
    assert result.out.splitlines()[-1].split()[:3] == ['boxDice', '0.667', '1.000']


@pytest.mark.slow
def test_predict_lists_its_classes_for_score(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    assert (
        run_cli('predict', FIXTURE_MODEL, tmp_path / 'images', '--out', tmp_path / 'out').status
        == 0
    )
    assert (tmp_path / 'out/classes.txt').read_text() == 'background\npolyp\n'
