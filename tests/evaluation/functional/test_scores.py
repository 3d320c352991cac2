import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import directed_hausdorff

from mmseg_iboxcla.evaluation.functional.detection import compute_hausdorff_distance
from mmseg_iboxcla.evaluation.functional.scores import (
    score_against_boxes,
    score_image,
    summarize_scores,
)
from tests.helpers import make_rectangle_mask
from tests.reference import literal


def generate_blobs(seed, shape=(40, 56)):
    """Generate an 8-bit probability map and a correlated ground-truth mask."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    wave = np.sin(x / (5 + seed % 7) + seed) * np.cos(y / (4 + seed % 5) - seed)
    target = wave + 0.3 * np.sin(x * y / 90) > 0.45
    return (20 + 200 / (1 + np.exp(3 - 7 * wave))).astype(np.uint8), target


def score_probability(probability, target):
    return score_image((probability >= 128).view(np.uint8), [probability], target.view(np.uint8))


@given(st.integers(0, 999))
def test_histogram_metrics_match_threshold_loop(seed):
    probability, target = generate_blobs(seed)
    row = score_probability(probability, target)
    assert (row['mDice'], row['mIoU']) == pytest.approx(
        literal.compute_mean_dice_and_iou(probability, target)
    )


# Sm, wFm, mean Em and MAE, as pysodmetrics 1.6.2 gives them for these maps.
PYSODMETRICS = {
    'soft': [0.856285, 0.767037, 0.815672, 0.124002],
    'binary': [0.694496, 0.816995, 0.912305, 0.085268],
    'blank': [0.369643, 0.173434, 0.250112, 0.260714],
    'flat': [0.419011, 0.289236, 0.250112, 0.429622],
    'full truth': [0.268509, 0.504826, 0.27013, 0.731491],
    'corner': [0.375544, 0.016683, 0.311877, 0.283951],
}


def build_structure_cases():
    probability, target = generate_blobs(1)
    corner = make_rectangle_mask((50, 34, 56, 40), 1, (56, 40)) > 0
    return {
        'soft': (probability, target),
        'binary': (
            cv2.threshold(generate_blobs(2)[0], 128, 255, cv2.THRESH_BINARY)[1],
            generate_blobs(2)[1],
        ),
        'blank': (np.zeros_like(probability), target),
        'flat': (np.full_like(probability, 90), target),
        'full truth': (probability, np.ones_like(target)),
        'corner': (probability, corner),
    }


@pytest.mark.parametrize('case', build_structure_cases())
def test_structure_measures_agree_with_pysodmetrics(case):
    row = score_probability(*build_structure_cases()[case])
    assert [row[k] for k in ('Sm', 'wFm', 'Em', 'MAE')] == pytest.approx(
        PYSODMETRICS[case], abs=1e-5
    )


def test_detection_metrics_match_manual_computation():
    target = sum(
        make_rectangle_mask(b, 1) for b in [(0, 0, 10, 10), (20, 0, 30, 10), (40, 30, 50, 40)]
    )
    predicted = sum(
        make_rectangle_mask(box, 255)
        for box in [
            (0, 0, 13, 14),  # IoU 100/182: a true positive, with a corner offset of (3, 4).
            (20, 0, 30, 5),  # IoU exactly 0.5: a false positive and a false negative.
            (0, 30, 8, 38),  # A false positive.
            (30, 30, 36, 36),  # A false positive.
            (60, 44, 62, 46),  # Below MIN_AREA, so ignored.
        ]
    )
    summary = summarize_scores([score_probability(predicted, target > 0)])
    expected = dict(precision=1 / 4, recall=1 / 3, F1=2 / 7, HD=5, Dice=2 * 150 / (336 + 300))
    assert {key: summary[key] for key in expected} == pytest.approx(expected)


@given(st.integers(0, 999))
def test_hausdorff_agrees_with_scipy(seed):
    first, second = generate_blobs(seed)[1], generate_blobs(seed + 1)[1]
    a, b = np.argwhere(first), np.argwhere(second)
    expected = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
    assert compute_hausdorff_distance(first, second) == pytest.approx(expected, abs=1e-4)


def test_negative_samples_are_scored_separately_without_normalization():
    empty, perfect = (
        np.zeros((48, 64), bool),
        score_probability(make_rectangle_mask(), make_rectangle_mask() > 0),
    )
    rows = [
        perfect,
        score_probability(make_rectangle_mask(value=100), empty),
        score_probability(make_rectangle_mask(), empty),
    ]
    summary = summarize_scores(rows)
    assert (summary['Dice'], summary['falseAlarms'], summary['precision']) == (1, 0.5, 0.5)


def test_classes_are_averaged_and_ignore_index_is_excluded():
    target = (
        make_rectangle_mask((0, 0, 10, 10), 1)
        + make_rectangle_mask((20, 0, 30, 10), 2)
        + make_rectangle_mask((0, 20, 64, 48))
    )
    predicted = make_rectangle_mask((0, 0, 10, 10), 1) + make_rectangle_mask((20, 0, 25, 10), 2)
    predicted[20:] = 1
    maps = [(predicted == k) * np.uint8(255) for k in (1, 2)]
    assert score_image(predicted, maps, target)['Dice'] == pytest.approx((1 + 2 / 3) / 2)


def test_box_dice_ignores_shape():
    predicted = make_rectangle_mask((10, 8, 30, 12), 1) | make_rectangle_mask((10, 8, 14, 28), 1)
    row = score_against_boxes(predicted, np.array([[10, 8, 30, 28]]), np.array([1]))
    assert row == dict(boxDice=1)
