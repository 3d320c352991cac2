"""Transforms that derive a weak label from a mask, and discard the mask.

They directly follow `LoadLabels`, so that no augmentation can use the mask. Random ones are seeded
by the sample name, so an image has the same label in every epoch.
"""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.annotations.splits import compute_shuffle_key
from mmseg_iboxcla.datasets.transforms.loading import load_record_boxes, set_mask, set_tags
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.structures.geometry import (
    MIN_AREA,
    extract_boxes,
    find_connected_components,
    get_class_indices,
    rasterize_stroke,
)
from mmseg_iboxcla.structures.records import IGNORE_INDEX


class BaseWeakLabelTransform(BaseTransform):
    """Replace the mask, unless the image is in the dataset's `mask_share` or has a weak label.

    Args:
        seed: The random seed, which is combined with the sample name.
    """

    box_safe = True

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def create_rng(self, results: dict) -> np.random.Generator:
        name = f'{type(self).__name__}/{results.get("name", "")}'
        return np.random.default_rng(list(compute_shuffle_key(name, self.seed)))

    def transform(self, results: dict) -> dict:
        mask = results.get('gt_seg_map')
        if mask is None or results.get('keep_mask'):
            return results
        is_scribble = results.get('has_background', True) and np.mean(mask == IGNORE_INDEX) > 0.5
        if not is_scribble:
            del results['gt_seg_map']
            results['seg_fields'] = []
            self.derive_label(results, mask)
        return results

    def derive_label(self, results: dict, mask: np.ndarray) -> None:
        """Put the new label in `results`. This base class leaves the image unlabelled."""


def _find_classes(mask: np.ndarray) -> list[int]:
    """List the classes in `mask`. Adding 1 includes class 0, and wraps `IGNORE_INDEX` to 0."""
    return [index - 1 for index in get_class_indices(mask + np.uint8(1))]


@TRANSFORMS.register_module()
class MaskToBox(BaseWeakLabelTransform):
    """Replace the mask with the annotated boxes, or else with its connected components' boxes.

    Args:
        min_area: The minimum area of a connected component, in pixels.
    """

    def __init__(self, min_area: int = MIN_AREA) -> None:
        super().__init__()
        self.min_area = min_area

    def derive_label(self, results: dict, mask: np.ndarray) -> None:
        if 'record' in results and results['record'].boxes is not None:
            return load_record_boxes(results)
        shift = 0 if results.get('has_background', True) else 1  # Makes class 0 a foreground.
        boxes, labels = extract_boxes(mask + np.uint8(shift), self.min_area)
        results['gt_bboxes'], results['gt_bboxes_labels'] = boxes, labels - shift


@TRANSFORMS.register_module()
class LoosenBoxes(BaseWeakLabelTransform):
    """Simulate noisy boxes by shifting each edge by a uniformly distributed offset.

    Args:
        amount: The maximum offset, as a fraction of the box size, in [0, 0.5).
        seed: The random seed, which is combined with the sample name.
    """

    def __init__(self, amount: float = 0.2, seed: int = 0) -> None:
        super().__init__(seed)
        if not 0 <= amount < 0.5:
            raise UserError(f'amount must be in [0, 0.5), got {amount}.')
        self.amount = amount

    def transform(self, results: dict) -> dict:
        if (boxes := results.get('gt_bboxes')) is not None:
            shifts = self.create_rng(results).uniform(-self.amount, self.amount, boxes.shape)
            boxes = boxes + shifts * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
            results['gt_bboxes'] = boxes.clip(0, results['img'].shape[1::-1] * 2).astype(np.float32)
        return results


@TRANSFORMS.register_module()
class MaskToTags(BaseWeakLabelTransform):
    """Replace the mask or the boxes with image-level tags."""

    def transform(self, results: dict) -> dict:
        if 'gt_bboxes' in results and not results.get('keep_mask'):
            del results['gt_bboxes']
            set_tags(results, results.pop('gt_bboxes_labels').tolist())
        return super().transform(results)

    def derive_label(self, results: dict, mask: np.ndarray) -> None:
        set_tags(results, _find_classes(mask))


class _BaseStrokeTransform(BaseWeakLabelTransform):
    """Replace the mask with one stroke in each connected component, background included.

    Args:
        margin: The minimum distance of a stroke from the boundary, as a fraction of the maximum.
        seed: The random seed, which is combined with the sample name.
    """

    POINT_COUNT: int
    _CANDIDATE_COUNT = 48

    def __init__(self, margin: float = 0.25, seed: int = 0) -> None:
        super().__init__(seed)
        self.margin = margin

    def derive_label(self, results: dict, mask: np.ndarray) -> None:
        if 'record' in results and results['record'].boxes == ():
            return set_mask(results, mask)  # A negative sample needs no strokes.
        rng, strokes = self.create_rng(results), np.full_like(mask, IGNORE_INDEX)
        for index in _find_classes(mask):
            ids, component_ids, boxes = find_connected_components(mask == index, MIN_AREA)
            for component_id, (x1, y1, x2, y2) in zip(component_ids, boxes, strict=True):
                inside = ids[y1:y2, x1:x2] == component_id
                drawn = self._draw_stroke(inside, rng, mask.shape) & inside
                strokes[y1:y2, x1:x2][drawn] = index
        set_mask(results, strokes)

    def _draw_stroke(
        self, inside: np.ndarray, rng: np.random.Generator, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Connect points chosen by farthest-point sampling in the interior of `inside`."""
        depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        interior = depth >= self.margin * depth.max()
        candidates = np.argwhere(interior)[:, ::-1] + 0.5
        candidates = candidates[rng.integers(len(candidates), size=self._CANDIDATE_COUNT)]
        points = candidates[:1]
        for _ in range(self.POINT_COUNT - 1):
            distances = np.linalg.norm(candidates[:, None] - points, axis=2).min(1)
            points = np.vstack([points, candidates[distances.argmax()]])
        x, y = (points - points.mean(0)).T
        drawn = np.zeros(inside.shape, np.uint8)
        rasterize_stroke(drawn, points[np.argsort(np.arctan2(y, x))], 1, shape)
        return (drawn > 0) & (interior | (self.POINT_COUNT == 1))


@TRANSFORMS.register_module()
class MaskToPoints(_BaseStrokeTransform):
    """Replace the mask with one click in each connected component."""

    POINT_COUNT = 1


@TRANSFORMS.register_module()
class MaskToScribbles(_BaseStrokeTransform):
    """Replace the mask with one open stroke inside each connected component."""

    POINT_COUNT = 6


@TRANSFORMS.register_module()
class MaskToMixedLabels(BaseWeakLabelTransform):
    """Replace the mask with a label of a randomly chosen type.

    Args:
        seed: The random seed, which is combined with the sample name.
        **weights: Weights of `masks`, `boxes`, `scribbles`, `points`, `tags` and `none`.
    """

    def __init__(self, seed: int = 0, **weights: float) -> None:
        super().__init__(seed)
        classes = WEAK_LABEL_TRANSFORMS | dict(none=BaseWeakLabelTransform)
        self.transforms = {name: transform_class() for name, transform_class in classes.items()}
        names = ('masks', *classes)
        if weights.keys() - names or not sum(weights.values()) > 0:
            raise UserError(f'weights must have keys in {names} and a sum > 0, got {weights}.')
        self.weights = weights

    def derive_label(self, results: dict, mask: np.ndarray) -> None:
        probabilities = np.array(list(self.weights.values())) / sum(self.weights.values())
        name = self.create_rng(results).choice(list(self.weights), p=probabilities)
        (set_mask if name == 'masks' else self.transforms[name].derive_label)(results, mask)


WEAK_LABEL_TRANSFORMS: dict[str, type[BaseWeakLabelTransform]] = dict(
    boxes=MaskToBox, scribbles=MaskToScribbles, points=MaskToPoints, tags=MaskToTags
)
