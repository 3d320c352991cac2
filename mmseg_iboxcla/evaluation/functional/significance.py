"""Compare two models with the paper's paired t-test and a bootstrap confidence interval."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.evaluation.functional.scores import Row


@dataclass(frozen=True)
class Comparison:
    """Means over distinct frames. `low` and `high` bound `a - b` with 95% confidence."""

    frames: int
    a: float
    b: float
    difference: float
    low: float
    high: float
    t: float | None
    p: float


def compare_scores(
    a: Sequence[Row], b: Sequence[Row], frame_keys: Mapping[str, Hashable], metric: str
) -> Comparison:
    """Compare `metric` between rows of the same images. Duplicate frames are averaged."""
    by_frame = defaultdict(list)
    for row_a, row_b in zip(a, b, strict=True):
        if metric in row_a:
            by_frame[frame_keys[row_a['name']]].append((row_a[metric], row_b[metric]))
    if len(by_frame) < 2:
        raise UserError(
            f'A paired test needs 2 or more distinct positive frames, got {len(by_frame)}.'
        )
    first, second = np.array([np.mean(pairs, axis=0) for pairs in by_frame.values()]).T
    differences = first - second
    mean = float(differences.mean())
    means = len(by_frame), float(first.mean()), float(second.mean()), mean
    if np.ptp(differences) < 1e-12:  # With zero variance, t is undefined.
        return Comparison(*means, mean, mean, None, float(abs(mean) < 1e-12))
    test = stats.ttest_rel(first, second)
    low, high = stats.bootstrap(
        (differences,), np.mean, method='percentile', batch=200, rng=0
    ).confidence_interval
    return Comparison(*means, float(low), float(high), float(test.statistic), float(test.pvalue))
