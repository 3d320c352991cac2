"""Find copies of an image, even re-encoded or resized, by comparing thumbnails."""

from collections.abc import Sequence

import cv2
import numpy as np

_MAX_DIFFERENCE = 3  # In gray levels.
_MIN_CONTRAST_RATIO = 8  # Low-contrast images differ little, so their tolerance is lower.
_BLOCK_COUNT = 4
_CANDIDATE_COUNT = 8


def _compute_descriptors(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Average each thumbnail over a coarse grid, `(N, _BLOCK_COUNT ** 2)`."""
    shape = len(thumbnails), _BLOCK_COUNT, -1, _BLOCK_COUNT, len(thumbnails[0]) // _BLOCK_COUNT
    return np.reshape(thumbnails, shape).mean((2, 4), np.float32).reshape(len(thumbnails), -1)


def _is_duplicate(first: np.ndarray, second: np.ndarray) -> bool:
    difference = cv2.norm(first, second, cv2.NORM_INF)
    return difference <= _MAX_DIFFERENCE and difference * _MIN_CONTRAST_RATIO <= np.ptp(first)


def find_duplicates(
    queries: Sequence[np.ndarray], references: Sequence[np.ndarray]
) -> dict[int, int]:
    """Map the index of each query thumbnail that has a copy in `references` to that copy's."""
    if not (queries and references):
        return {}
    from scipy.spatial import KDTree  # Slow to import.

    _, nearest = KDTree(_compute_descriptors(references)).query(
        _compute_descriptors(queries), _CANDIDATE_COUNT, p=np.inf, distance_upper_bound=2
    )
    duplicates: dict[int, int] = {}
    for query, column in np.argwhere(nearest < len(references)).tolist():
        reference = int(nearest[query, column])
        if query not in duplicates and _is_duplicate(queries[query], references[reference]):
            duplicates[query] = reference
    return duplicates
