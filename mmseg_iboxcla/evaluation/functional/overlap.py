"""Dice and IoU as the polyp literature computes them, from two histograms."""

import cv2
import numpy as np

_LEVEL_VALUES = np.arange(256) / 255


def compute_histograms(probability: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Count the levels of an 8-bit map on the background and on the foreground, `(2, 256)`."""
    channels = [target.view(np.uint8), probability]
    return cv2.calcHist(channels, [0, 1], None, [2, 256], [0, 2, 0, 256]).astype(np.float64)


def normalize_levels(counts: np.ndarray) -> np.ndarray:
    """Return each level's value in [0, 1] after min-max normalization. Skip a constant map."""
    low, high = _LEVEL_VALUES[counts.any(0)][[0, -1]]
    return ((_LEVEL_VALUES - low) / (high - low)).clip(0, 1) if high > low else _LEVEL_VALUES


def count_positives_by_threshold(counts: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Count false and true positives per threshold, `(2, 256)`. `bins` maps levels to bins."""
    rebinned = np.stack([np.bincount(bins, row, minlength=256) for row in counts])
    return rebinned[:, ::-1].cumsum(1)[:, ::-1]


def compute_mean_dice_and_iou(counts: np.ndarray) -> tuple[float, float]:
    """Compute foreground Dice and IoU of the normalized map, averaged over 256 thresholds."""
    bins = (normalize_levels(counts) * 255 + 1e-9).astype(int)
    fp, tp = count_positives_by_threshold(counts, bins)
    area = counts[1].sum()
    return float(np.mean(2 * tp / (tp + fp + area))), float(np.mean(tp / (fp + area)))


def compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the Dice of two boolean masks, at least one of which is non-empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total
