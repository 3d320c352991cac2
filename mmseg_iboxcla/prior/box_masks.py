"""Threshold probability maps within their boxes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mmseg_iboxcla.structures.geometry import build_ellipse_polygon, rasterize_polygon, round_boxes

_MIN_PEAK_PROBABILITY = 0.02


class BoxMask(NamedTuple):
    """A boolean map of its box's size, and a certainty from 0 to 1."""

    inside: np.ndarray
    certainty: float


def threshold_box_probabilities(probability: np.ndarray) -> BoxMask:
    """Threshold the `(h, w)` probabilities of one box at half their maximum.

    The certainty is the mask's mean probability times the fractions of rows and columns that it
    covers. Below `_MIN_PEAK_PROBABILITY`, the fallback is the inscribed ellipse, with certainty 0.
    """
    if probability.max() < _MIN_PEAK_PROBABILITY:
        height, width = probability.shape
        inside = np.zeros((height, width), bool)
        points = build_ellipse_polygon(width / 2, height / 2, width / 2, height / 2)
        rasterize_polygon(inside, np.reshape(points, (-1, 2)), True)
        return BoxMask(inside, 0.0)
    inside = probability > probability.max() / 2
    coverage = inside.any(0).mean() * inside.any(1).mean()
    return BoxMask(inside, float(probability[inside].mean() * coverage))


def compose_class_mask(
    maps: Iterable[np.ndarray], boxes: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, list[BoxMask]]:
    """Return the class mask and each box's mask. Overlaps take the higher probability."""
    mask, box_masks = np.zeros(shape[:2], np.uint8), []
    max_probability = np.full(mask.shape, -1, np.float32)
    windows = (np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in round_boxes(boxes, shape))
    for window, label, probability in zip(windows, labels, maps, strict=True):
        box_masks.append(threshold_box_probabilities(probability))
        is_higher = box_masks[-1].inside & (probability > max_probability[window])
        mask[window][is_higher], max_probability[window][is_higher] = label, probability[is_higher]
    return mask, box_masks
