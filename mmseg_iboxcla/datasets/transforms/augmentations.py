"""Geometric augmentations that transform every label type and preserve tight boxes."""

import random

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.structures.records import IGNORE_INDEX


@TRANSFORMS.register_module()
class RandomFlipTurn(BaseTransform):
    """Apply one of the eight flips and 90-degree rotations. Use it after a square resize."""

    box_safe = True

    def transform(self, results: dict) -> dict:
        transpose, flip_x, flip_y = (random.random() < 0.5 for _ in range(3))
        for key in ('img', *results.get('seg_fields', ())):
            pixels = cv2.transpose(results[key]) if transpose else results[key]
            if flip_x or flip_y:
                pixels = cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x))
            results[key] = pixels
        height, width = results['img_shape'] = results['img'].shape[:2]
        if 'gt_bboxes' in results:
            boxes = results['gt_bboxes'][:, [1, 0, 3, 2] if transpose else [0, 1, 2, 3]]
            if flip_x:
                boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
            if flip_y:
                boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
            results['gt_bboxes'] = boxes
        return results


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Zoom in or out onto a black canvas of `size`, without cropping any object.

    Args:
        size: The output's `(width, height)`.
        zoom: The range of the scale factor, sampled log-uniformly. At 1 the image fills the output.
        stretch: The maximum ratio between the scale factors of the two axes.
    """

    box_safe = True

    def __init__(
        self, size: tuple[int, int], zoom: tuple[float, float] = (0.6, 1.4), stretch: float = 1.2
    ) -> None:
        self.size, self.zoom, self.stretch = size, zoom, stretch

    def transform(self, results: dict) -> dict:
        source_size = np.array(results['img'].shape[1::-1])
        extent = _compute_object_extent(results).reshape(2, 2) / source_size
        scale = np.exp(random.uniform(*np.log(self.zoom)))
        zoom = scale * self.stretch ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
        zoom = np.minimum(zoom, 1 / np.maximum(extent[1] - extent[0], 1e-3))
        scaled_size = np.maximum(np.floor(zoom * self.size), 1).astype(int)

        # Sample the offset of the scaled_size image on the canvas, such that no object is cropped.
        margin = self.size - scaled_size
        start, stop = extent * scaled_size
        low = np.maximum(np.minimum(margin, 0), np.ceil(-start))
        high = np.maximum(np.minimum(np.maximum(margin, 0), np.floor(self.size - stop)), low)
        offset = np.array([random.randint(int(a), int(b)) for a, b in zip(low, high, strict=True)])

        shift = np.column_stack([np.eye(2), offset])
        for key in ('img', *results.get('seg_fields', ())):
            interpolation = cv2.INTER_AREA if key == 'img' else cv2.INTER_NEAREST_EXACT
            pixels = cv2.resize(results[key], scaled_size.tolist(), interpolation=interpolation)
            # Background padding would outnumber the labelled pixels of a scribble.
            padding = IGNORE_INDEX if key != 'img' and pixels.max() == IGNORE_INDEX else 0
            results[key] = cv2.warpAffine(
                pixels, shift, self.size, flags=cv2.INTER_NEAREST, borderValue=padding
            )
        if 'gt_bboxes' in results:
            corners = results['gt_bboxes'].reshape(-1, 2) * scaled_size / source_size + offset
            results['gt_bboxes'] = corners.clip(0, self.size).reshape(-1, 4).astype(np.float32)
        results['img_shape'] = results['img'].shape[:2]
        return results


def _compute_object_extent(results: dict) -> np.ndarray:
    """Return the box around all objects, or the image center if there are none."""
    if 'gt_tags' in results:  # Tagged objects have unknown positions.
        return np.array([0, 0, *results['img'].shape[1::-1]])
    if len(boxes := results.get('gt_bboxes', ())):
        return np.hstack([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    if (mask := results.get('gt_seg_map')) is not None:
        x, y, width, height = cv2.boundingRect(((mask > 0) & (mask != IGNORE_INDEX)).view(np.uint8))
        if width:
            return np.array([x, y, x + width, y + height])
    return np.tile(results['img'].shape[1::-1], 2) / 2
