"""Score single images, and aggregate the scores per dataset and overall."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from mmseg_iboxcla.evaluation.functional import overlap, structure
from mmseg_iboxcla.evaluation.functional.detection import count_box_detections, count_detections
from mmseg_iboxcla.structures import geometry
from mmseg_iboxcla.structures.records import IGNORE_INDEX

Row = dict[str, Any]
MEASURES = ('overlap', 'detection', 'structure')
OVERALL = 'Overall'

_COUNT_KEYS = ('hits', 'found', 'objects', 'distance')
_AVERAGED_METRICS = (
    'mDice',
    'mIoU',
    'Dice',
    'boxDice',
    'tagAccuracy',
    'Sm',
    'wFm',
    'Em',
    'MAE',
    'falseAlarms',
)


def score_image(
    predicted: np.ndarray,
    probabilities: Sequence[np.ndarray],
    target: np.ndarray,
    measures: Collection[str] = MEASURES,
) -> Row:
    """Average the metrics over an image's classes. A negative sample yields `falseAlarms`.

    Args:
        predicted: `(H, W)` class indices.
        probabilities: An 8-bit `(H, W)` map for each foreground class.
        target: `(H, W)` class indices. `IGNORE_INDEX` pixels count as true negatives.
    """
    if target.max() == IGNORE_INDEX:
        is_valid = target != IGNORE_INDEX
        predicted, target = predicted * is_valid, target * is_valid
        probabilities = [probability * is_valid for probability in probabilities]
    gt_classes = geometry.get_class_indices(target)
    row: Row = dict(area=np.count_nonzero(target) / target.size)
    scores = [
        _score_class(predicted == k, probabilities[k - 1], target == k, measures)
        for k in gt_classes
    ]
    row |= {key: fmean(score[key] for score in scores) for key in (scores[0] if scores else ())}
    predicted_classes = geometry.get_class_indices(predicted)
    if not gt_classes and 'overlap' in measures:
        row['falseAlarms'] = float(any(_has_component(predicted == k) for k in predicted_classes))
    if 'detection' in measures:
        classes = {*gt_classes, *predicted_classes}
        counts = [count_detections(predicted == k, target == k) for k in classes]
        row |= {key: sum(count[key] for count in counts) for key in _COUNT_KEYS}
    return row


def _has_component(binary: np.ndarray) -> bool:
    return len(geometry.find_connected_components(binary, geometry.MIN_AREA)[1]) > 0


def _score_class(
    predicted: np.ndarray, probability: np.ndarray, target: np.ndarray, measures: Collection[str]
) -> Row:
    row: Row = {}
    counts = overlap.compute_histograms(probability, target)
    if 'overlap' in measures:
        row['mDice'], row['mIoU'] = overlap.compute_mean_dice_and_iou(counts)
        row['Dice'] = overlap.compute_dice(predicted, target)
    if 'structure' in measures:
        row['Sm'] = structure.compute_s_measure(probability, target, counts)
        row['wFm'] = structure.compute_weighted_f_measure(probability, target, counts)
        row['Em'], row['MAE'] = structure.compute_e_measure(counts), structure.compute_mae(counts)
    return row


def score_against_boxes(
    predicted: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    measures: Collection[str] = ('overlap',),
) -> Row:
    """Compute the Dice of filled true and predicted boxes, and count the detections.

    Args:
        predicted: `(H, W)` class indices.
        boxes: The `(N, 4)` true boxes. A negative sample has none, and yields `falseAlarms`.
        labels: Their `(N,)` class indices.
    """
    row: Row = {}
    gt_classes, predicted_classes = set(labels.tolist()), geometry.get_class_indices(predicted)
    if 'overlap' in measures and gt_classes:
        pairs = (boxes, labels), geometry.extract_boxes(predicted)

        def compute_box_dice(k: int) -> float:
            selections = (
                (corners[indices == k], indices[indices == k]) for corners, indices in pairs
            )
            filled = [geometry.fill_boxes(c, i // k, 1, predicted.shape) for c, i in selections]
            return overlap.compute_dice(*filled)

        row['boxDice'] = fmean(map(compute_box_dice, gt_classes))
    elif 'overlap' in measures:
        row['falseAlarms'] = float(any(_has_component(predicted == k) for k in predicted_classes))
    if 'detection' in measures:
        classes = {*gt_classes, *predicted_classes}
        counts = [count_box_detections(predicted == k, boxes[labels == k]) for k in classes]
        row |= {key: sum(count[key] for count in counts) for key in _COUNT_KEYS[:3]}
    return row


def score_against_tags(predicted: np.ndarray, tags: np.ndarray) -> Row:
    """Score 1 if the predicted classes equal the image-level tags, and otherwise 0."""
    predicted_tags = np.bincount(predicted.ravel(), minlength=len(tags)) >= geometry.MIN_AREA
    return dict(tagAccuracy=float(np.array_equal(predicted_tags, tags)))


def summarize_scores(rows: Sequence[Row]) -> Row:
    """Average each metric over the images that have it, and pool the detection counts."""
    summary: Row = dict(images=len(rows))
    for key in _AVERAGED_METRICS:
        if values := [row[key] for row in rows if key in row]:
            summary[key] = fmean(values)
    totals = (sum(row.get(key, 0) for row in rows) for key in _COUNT_KEYS)
    true_positives, prediction_count, target_count, distance = totals
    if target_count:
        summary['precision'] = true_positives / max(prediction_count, 1)
        summary['recall'] = true_positives / target_count
        summary['F1'] = 2 * true_positives / (prediction_count + target_count)
    if true_positives and all('distance' in row for row in rows if row.get('hits')):
        summary['HD'] = distance / true_positives
    return summary


def summarize_by_dataset(rows: Sequence[Row]) -> dict[str, Row]:
    """Summarize each top-level directory in the row names, if several, and then `OVERALL`."""
    groups = defaultdict(list)
    for row in rows:
        groups[row['name'].partition('/')[0] if '/' in row['name'] else '.'].append(row)
    named = sorted(groups.items()) if len(groups) > 1 else []
    return {name: summarize_scores(group) for name, group in [*named, (OVERALL, rows)]}
