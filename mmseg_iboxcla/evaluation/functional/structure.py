"""Structure metrics of a min-max normalized map against a non-empty ground-truth mask.

`counts` comes from `compute_histograms`. Only the weighted F-measure needs pixel coordinates.
"""

import cv2
import numpy as np

from mmseg_iboxcla.evaluation.functional import overlap
from mmseg_iboxcla.evaluation.functional.overlap import compute_histograms, normalize_levels

_EPSILON = np.spacing(1)
_TARGET_VALUES = np.array([[0.0], [1.0]])


def compute_mae(counts: np.ndarray) -> float:
    return float((counts * np.abs(normalize_levels(counts) - _TARGET_VALUES)).sum() / counts.sum())


def compute_e_measure(counts: np.ndarray) -> float:
    """Compute the E-measure (Fan et al., 2018), averaged over 256 thresholds."""
    total, areas = counts.sum(), counts.sum(1, keepdims=True)
    bins = (normalize_levels(counts) * 255).astype(int)
    positives = overlap.count_positives_by_threshold(counts, bins)
    if areas[0] == 0:
        return float(positives[1].mean() / max(total - 1, 1))
    target = _TARGET_VALUES - areas[1] / total
    score = np.zeros(256)
    for value, pixels in ((1, positives), (0, areas - positives)):
        predicted = value - positives.sum(0) / total
        alignment = 2 * predicted * target / (predicted**2 + target**2 + _EPSILON)
        score += (pixels * (alignment + 1) ** 2 / 4).sum(0)
    return float(score.mean() / (total - 1))


def _compute_covariance(counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Compute the covariance of two per-bin quantities, weighted by the histogram `counts`."""
    centered = [values - (counts * values).sum() / counts.sum() for values in (first, second)]
    return float((counts * centered[0] * centered[1]).sum() / (counts.sum() - 1 + _EPSILON))


def _compute_object_similarity(counts: np.ndarray, values: np.ndarray) -> float:
    mean = counts @ values / counts.sum()
    return float(2 * mean / (mean**2 + 1 + _compute_covariance(counts, values, values) ** 0.5))


def _compute_region_similarity(counts: np.ndarray, values: np.ndarray) -> float:
    x, y = (counts * values).sum() / counts.sum(), counts[1].sum() / counts.sum()
    numerator = 4 * x * y * _compute_covariance(counts, values, _TARGET_VALUES)
    variance = sum(_compute_covariance(counts, v, v) for v in (values, _TARGET_VALUES))
    denominator = (x**2 + y**2) * variance
    return float(numerator / (denominator + _EPSILON)) if numerator else float(denominator == 0)


def compute_s_measure(probability: np.ndarray, target: np.ndarray, counts: np.ndarray) -> float:
    """Compute the S-measure (Fan et al., 2017): the mean of object and region similarity."""
    values, fraction = normalize_levels(counts), counts[1].sum() / counts.sum()
    if fraction == 1:
        return float(counts[1] @ values / counts.sum())
    object_score = fraction * _compute_object_similarity(counts[1], values)
    object_score += (1 - fraction) * _compute_object_similarity(counts[0], 1 - values)
    moments = cv2.moments(target.view(np.uint8))
    x, y = (round(moments[name] / moments['m00']) + 1 for name in ('m10', 'm01'))
    region_score = 0.0
    for part in (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]):
        if weight := target[part].size / target.size:
            part_counts = compute_histograms(probability[part], target[part])
            region_score += weight * _compute_region_similarity(part_counts, values)
    return max(0.0, float(object_score + region_score) / 2)


def compute_weighted_f_measure(
    probability: np.ndarray, target: np.ndarray, counts: np.ndarray
) -> float:
    """Compute the weighted F-measure (Margolin et al., 2014)."""
    from scipy.ndimage import distance_transform_edt  # Slow to import, and only needed here.

    values = normalize_levels(counts).astype(np.float32)
    # The 7x7 blur reads nothing farther than three pixels from the object.
    gt_window = _compute_bounding_slices(target, margin=3)
    inside, error = target[gt_window], 1 - cv2.LUT(probability[gt_window], values)
    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    nearest_error = error[nearest[0], nearest[1]]
    smoothed = cv2.GaussianBlur(nearest_error, (7, 7), 5, borderType=cv2.BORDER_CONSTANT)
    tp = counts[1].sum() - np.minimum(error, smoothed)[inside].sum(dtype=float)

    zero_level = np.flatnonzero(values == 0).max(initial=0)
    window = _compute_bounding_slices(target | (probability > zero_level), margin=0)
    outside = (~target[window]).view(np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    weights = 2 - np.exp2(-np.minimum(distance, 200) / 5)
    fp = (cv2.LUT(probability[window], values) * weights * outside).sum(dtype=float)
    recall, precision = tp / counts[1].sum(), tp / (tp + fp + _EPSILON)
    return float(2 * recall * precision / (recall + precision + _EPSILON))


def _compute_bounding_slices(binary: np.ndarray, margin: int) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(binary.view(np.uint8))
    return np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
