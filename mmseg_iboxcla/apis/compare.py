"""Test whether two sets of predictions differ."""

from mmseg_iboxcla.errors import Problem, StrPath
from mmseg_iboxcla.evaluation.functional.significance import Comparison, compare_scores
from mmseg_iboxcla.evaluation.ground_truth import GroundTruth
from mmseg_iboxcla.evaluation.predictions import PredictionDirectory
from mmseg_iboxcla.utils.progress import report_problems

_METRICS = dict(masks=('mDice', 'mIoU', 'Dice'), boxes=('boxDice',), tags=('tagAccuracy',))


def compare_predictions(
    predictions_a: StrPath,
    predictions_b: StrPath,
    masks: StrPath,
    images: StrPath | None = None,
    format: str | None = None,
    columns: str | None = None,
) -> tuple[dict[str, Comparison], int]:
    """Run a paired t-test and a bootstrap on the per-image metrics of two sets of predictions.

    If only one set has probabilities, both are scored as masks.

    Args:
        predictions_a: A directory of masks or 8-bit probability maps.
        predictions_b: The directory to compare it with.
        masks: The ground truth: a dataset in any format, or a directory of masks.
        images: The image directory, if `masks` contains no images.
        format: The annotation format. By default it is detected.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The comparisons of `mDice`, `mIoU` and `Dice` or, against boxes, of `boxDice`; and the
        image count including duplicates.
    """
    truth = GroundTruth(masks, images, format, columns)
    first, second = (PredictionDirectory(path, truth) for path in (predictions_a, predictions_b))
    if truth.label_type == 'masks' and (is_soft := first.has_soft_maps()) != second.has_soft_maps():
        first.is_thresholded = second.is_thresholded = True
        soft, hard = (predictions_a, predictions_b) if is_soft else (predictions_b, predictions_a)
        cause = f'its probabilities are thresholded at 0.5, because {hard} has only masks.'
        report_problems([Problem(str(soft), cause, fatal=False)])
    rows_a, rows_b = first.compute_scores(['overlap']), second.compute_scores(['overlap'])
    frame_keys = {name: truth.compute_frame_key(name) for name in truth.records}
    metrics = _METRICS[truth.label_type]
    return {key: compare_scores(rows_a, rows_b, frame_keys, key) for key in metrics}, len(rows_a)
