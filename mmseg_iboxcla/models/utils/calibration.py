"""Choosing a `ConfidenceHead`'s threshold from validation boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from mmseg_iboxcla.models.decode_heads.confidence_head import UNCALIBRATED_THRESHOLD
from mmseg_iboxcla.structures.geometry import round_boxes

_ERROR_RATE = 0.05
_MIN_SAMPLE_COUNT = math.ceil(1 / _ERROR_RATE) - 1
_MAX_THRESHOLD_WITHOUT_NEGATIVES = 0.5


class ImageConfidences(NamedTuple):
    """The confidences in one validation image. They are 0 where nothing is predicted.

    Attributes:
        objects: For each box, the highest confidence of its class inside it.
        false_alarm: For a negative sample, the highest confidence in the image.
    """

    objects: list[float]
    false_alarm: float | None


class Calibration(NamedTuple):
    """A threshold, and a description of how it was chosen."""

    threshold: float
    description: str


def collect_confidences(
    raw_logits: np.ndarray,
    confidence: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    image_shape: Sequence[int],
) -> ImageConfidences:
    """Read one image's `(1 + K, h, w)` and `(K, h, w)` maps in boxes at `image_shape`."""
    shape = confidence.shape[1:]
    predicted = confidence * (raw_logits[1:] > raw_logits[0])
    windows = round_boxes(boxes * np.tile(np.divide(shape, image_shape[:2])[::-1], 2), shape)
    objects = [
        float(predicted[label - 1, y1:y2, x1:x2].max(initial=0))
        for (x1, y1, x2, y2), label in zip(windows, labels, strict=True)
    ]
    return ImageConfidences(objects, None if objects else float(predicted.max()))


def choose_threshold(images: Sequence[ImageConfidences]) -> Calibration:
    """Choose a threshold that suppresses at most 5% of the detected objects.

    Within that limit it lies halfway, in logits, to the confidence that 5% of the negative samples
    reach. With too few objects or negative samples to estimate 5%, it favors detection.
    """
    objects = sorted(value for image in images for value in image.objects if value)
    negatives = sorted(image.false_alarm for image in images if image.false_alarm is not None)
    # Conformal ranks: a new sample falls beyond the k-th of n with probability k / (n + 1).
    object_rank, negative_rank = (
        math.floor(_ERROR_RATE * (len(values) + 1)) for values in (objects, negatives)
    )
    remedy = 'so it favors detection. Run `iboxcla calibrate` on more data to reduce false alarms.'
    if not object_rank:
        threshold = min([UNCALIBRATED_THRESHOLD, *objects])
        note = f' That is fewer than {_MIN_SAMPLE_COUNT} objects, {remedy}'
    elif not negative_rank:
        threshold = min(_MAX_THRESHOLD_WITHOUT_NEGATIVES, objects[object_rank - 1])
        note = f' That is fewer than {_MIN_SAMPLE_COUNT} negative samples, {remedy}'
    else:
        limit = objects[object_rank - 1]
        bounds = np.clip([negatives[-negative_rank], limit], 1e-4, 1 - 1e-4)
        threshold, note = min(limit, float(expit(logit(bounds).mean()))), ''
    kept_count = sum(value >= threshold for value in objects)
    false_alarm_count = sum(value >= threshold for value in negatives)
    description = (
        f'The confidence threshold is {threshold:.3f}. It keeps {kept_count} of {len(objects)} '
        f'detected objects, and marks {false_alarm_count} of {len(negatives)} negative samples.'
    )
    return Calibration(threshold, description + note)
