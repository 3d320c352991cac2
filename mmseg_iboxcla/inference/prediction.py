"""A model's prediction for one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_iboxcla.structures.geometry import MIN_AREA, find_connected_components, get_class_indices

Window = tuple[slice, slice]
_MAX_CACHED_VALUES = 2**24


class Finding(NamedTuple):
    """One connected region: its box, its area in pixels, and its confidence.

    Without a `ConfidenceHead`, the confidence is the class's mean probability in the region.
    """

    label: str
    x1: int
    y1: int
    x2: int
    y2: int
    area: int
    confidence: float


@dataclass
class Prediction:
    """Maps at the image's size `(H, W)`, each computed lazily from the network's logits.

    Only `probabilities` needs memory for every class at once.
    """

    logits: np.ndarray
    shape: tuple[int, ...]
    classes: Sequence[str]
    has_background: bool = True
    raw_logits: np.ndarray | None = None
    confidence: np.ndarray | None = None

    def _resize_margins(self) -> Iterator[np.ndarray]:
        return (cv2.resize(logit - self.logits[0], self.shape[::-1]) for logit in self.logits[1:])

    @cached_property
    def _cached_margins(self) -> list[np.ndarray]:
        map_count = len(self.logits) - 1
        is_small = map_count == 1 or map_count * np.prod(self.shape) <= _MAX_CACHED_VALUES
        return list(self._resize_margins()) if is_small else []

    def _iter_margins(self) -> Iterator[np.ndarray]:
        """Yield each later class's logits minus the first's, which saves resizing one map."""
        return iter(self._cached_margins or self._resize_margins())

    @cached_property
    def _mask_and_margin(self) -> tuple[np.ndarray, np.ndarray]:
        """The `(H, W)` class indices, and the maximum of the margins."""
        margins = self._iter_margins()
        maximum = next(margins)
        mask = (maximum > 0).view(np.uint8)
        for index, margin in enumerate(margins, start=2):
            np.copyto(mask, index, where=(margin > maximum) & (margin > 0))
            maximum = np.maximum(maximum, margin)
        return mask, maximum

    @cached_property
    def mask(self) -> np.ndarray:
        """`(H, W)` 8-bit class indices."""
        return self._mask_and_margin[0]

    @cached_property
    def probabilities(self) -> np.ndarray:
        """`(C, H, W)`, summing to 1 over `classes`."""
        logits = np.stack([np.zeros(self.shape, np.float32), *self._iter_margins()])
        weights = np.exp(logits - logits.max(0))
        return weights / weights.sum(0)

    def compute_object_probability(self, window: Window = np.s_[:, :]) -> np.ndarray:
        """Compute the maximum probability of the object classes, for each pixel of `window`."""
        maximum = self._mask_and_margin[1][window]
        offset = np.maximum(maximum, 0)
        total = np.exp(-offset)
        for margin in self._iter_margins():
            total += np.exp(margin[window] - offset)
        return (np.exp(maximum - offset) if self.has_background else 1) / total

    def crop_probabilities(
        self, windows: Sequence[Window], indices: Sequence[int]
    ) -> list[np.ndarray]:
        """Compute `probabilities[index][window]` for each window and its class index."""
        offsets = [np.maximum(self._mask_and_margin[1][window], 0) for window in windows]
        crops = [np.exp(-offset) for offset in offsets]
        totals = [crop.copy() for crop in crops]
        for class_index, margin in enumerate(self._iter_margins(), start=1):
            for position, (window, index) in enumerate(zip(windows, indices, strict=True)):
                weights = np.exp(margin[window] - offsets[position])
                totals[position] += weights
                if index == class_index:
                    crops[position] = weights
        return [crop / total for crop, total in zip(crops, totals, strict=True)]

    @property
    def objects(self) -> np.ndarray:
        """The mask with object classes indexed from 1, even if the model has no background."""
        return self.mask if self.has_background else self.mask + np.uint8(1)

    @cached_property
    def findings(self) -> list[Finding]:
        """The regions of at least `MIN_AREA` pixels."""
        return self._find_regions()

    @cached_property
    def suppressed_findings(self) -> list[Finding]:
        """The regions that the threshold removed from `mask` and `findings`."""
        if self.raw_logits is None:
            return []
        # Most images have none, which the maps show before they are resized.
        is_removed = (self.raw_logits[1:] > self.raw_logits[0]) & (self.logits[1:] < self.logits[0])
        if not is_removed.any():
            return []
        return replace(self, logits=self.raw_logits)._find_regions(excluded=self.objects)

    def _find_regions(self, excluded: np.ndarray | None = None) -> list[Finding]:
        """List the regions whose likeliest pixel is not set in the `(H, W)` map `excluded`."""
        # Objects cover little of an image, and connected-component labeling is slow.
        left, top, width, height = cv2.boundingRect(self.objects)
        if not width:
            return []
        window = np.s_[top : top + height, left : left + width]
        objects, findings = self.objects[window], []
        # Uncached margins are resized on every use, so then one pass serves all regions.
        shared = None if self._cached_margins else self.compute_object_probability()
        for value in get_class_indices(objects):
            index = value - (not self.has_background)
            id_map, region_ids, boxes = find_connected_components(objects == value, MIN_AREA)
            for region_id, (x1, y1, x2, y2) in zip(region_ids, boxes.tolist(), strict=True):
                is_inside = id_map[y1:y2, x1:x2] == region_id
                crop = np.s_[top + y1 : top + y2, left + x1 : left + x2]
                scores = self.compute_object_probability(crop) if shared is None else shared[crop]
                scores = scores * is_inside
                x, y = np.add(cv2.minMaxLoc(scores)[3], (left + x1, top + y1))
                if excluded is not None and excluded[y, x]:
                    continue
                area = int(np.count_nonzero(is_inside))
                if self.confidence is None:
                    confidence = scores.sum() / area
                else:
                    row, column = np.add((y, x), 0.5) * self.confidence.shape[1:] / self.shape
                    confidence = self.confidence[index - 1, int(row), int(column)]
                box = left + x1, top + y1, left + x2, top + y2
                findings.append(Finding(self.classes[index], *box, area, float(confidence)))
        return findings
