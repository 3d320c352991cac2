import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmseg_iboxcla.models.utils.calibration import (
    ImageConfidences,
    choose_threshold,
    collect_confidences,
)

confidences = st.lists(st.floats(2**-20, 1, width=32), max_size=120)


def calibrate(objects, negatives=()):
    images = [ImageConfidences([value], None) for value in objects]
    return choose_threshold(images + [ImageConfidences([], value) for value in negatives])


@given(confidences, confidences)
def test_threshold_keeps_95_percent_of_the_detected_objects(objects, negatives):
    threshold = calibrate(objects, negatives).threshold
    assert sum(value < threshold for value in objects) <= 0.05 * len(objects)
    assert 0 < threshold < 1


def test_threshold_is_halfway_in_logits_between_separated_samples():
    # Odds of 9 and of 1 / 4 have a geometric mean of 3 / 2.
    threshold, description = calibrate([0.9] + [0.99] * 19, [0.01] * 19 + [0.2])
    assert threshold == pytest.approx(0.6)
    assert '20 of 20 detected objects' in description
    assert '0 of 20 negative samples' in description
    assert 'favors detection' not in description


def test_undetected_objects_do_not_lower_the_threshold():
    assert calibrate([0.0] * 9 + [0.4] * 20).threshold == 0.4


@pytest.mark.parametrize(
    ('objects', 'negatives', 'expected', 'cause'),
    [
        ([], [], 0.1, '19 objects'),
        ([0.9] * 18, [0.8] * 50, 0.1, '19 objects'),
        ([0.9, 0.03], [], 0.03, '19 objects'),
        ([0.9] * 19, [0.8] * 18, 0.5, '19 negative samples'),
    ],
)
def test_too_little_data_favors_detection_and_says_so(objects, negatives, expected, cause):
    threshold, description = calibrate(objects, negatives)
    assert threshold == expected
    assert f'fewer than {cause}, so it favors detection' in description


def test_confidences_are_read_from_predicted_pixels_of_the_boxs_class():
    logits, confidence = np.zeros((3, 10, 10)) - 1, np.full((2, 10, 10), 0.9)
    logits[0], logits[2, 2, 7], confidence[1, 2, 7] = 0, 1, 0.75
    boxes = np.array([[240, 10, 320, 40], [240, 10, 320, 40], [0, 60, 80, 90]])
    result = collect_confidences(logits, confidence, boxes, np.array([2, 1, 2]), (100, 400))
    assert result == ([0.75, 0, 0], None)
    assert collect_confidences(logits, confidence, boxes[:0], boxes[:0], (100, 400)) == ([], 0.75)
