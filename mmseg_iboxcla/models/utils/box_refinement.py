"""Refine noisy boxes: move each edge toward the predicted boundary, and soften it."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_iboxcla.models.utils.resize import crop_boxes
from mmseg_iboxcla.structures.loss_targets import LossTargets

_CROP_SIZE = 64
# At a weight of 1, the edges and the prediction would drift outward together.
_MAX_REFINEMENT_WEIGHT = 0.6
_EDGE_THRESHOLD = 0.7  # The object's boundary, as a fraction of its maximum probability.


def compute_object_extents(m: Tensor, windows: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the `(M, 4)` object boxes and `(M,)` maxima in `windows` of `(B, K, H, W)` maps."""
    crops = crop_boxes(m, windows, indices, _CROP_SIZE)
    profiles = torch.stack([crops.amax(1), crops.amax(2)], dim=1)  # Along x, then y.
    peaks = crops.amax((1, 2))
    # Use only the interval around the peak, so that an adjacent object does not shift the edge.
    is_outside = profiles < _EDGE_THRESHOLD * peaks[:, None, None]
    steps, peak_index = torch.arange(_CROP_SIZE, device=m.device), profiles.argmax(2, keepdim=True)
    start = torch.where(is_outside & (steps < peak_index), steps + 1, 0).amax(2)
    stop = torch.where(is_outside & (steps > peak_index), steps, _CROP_SIZE).amin(2)
    origin, size = windows[:, :2], windows[:, 2:] - windows[:, :2]
    return torch.cat([origin + size * edge / _CROP_SIZE for edge in (start, stop)], dim=1), peaks


def compute_inside_probability(start: Tensor, stop: Tensor, band: Tensor, length: int) -> Tensor:
    """Compute `(M, length)` probabilities on one axis, for uniform edge errors of up to `band`."""
    centers = torch.arange(length, device=start.device) + 0.5
    depth = torch.minimum(centers - start[:, None], stop[:, None] - centers)
    return (0.5 + depth / (2 * band[:, None]).clamp_min(1)).clamp(0, 1)


def build_soft_box_masks(boxes: Tensor, band: Tensor, indices: Tensor, like: Tensor) -> Tensor:
    """Build `(B, K, H, W)` probabilities of being in a box with `(M, 2)` edge errors `band`."""
    batch_size, class_count, height, width = like.shape
    columns, rows = (
        compute_inside_probability(boxes[:, axis], boxes[:, 2 + axis], band[:, axis], length)
        for axis, length in enumerate((width, height))
    )
    is_in_map = F.one_hot(indices, batch_size * class_count).T[:, None]
    with torch.autocast(boxes.device.type, enabled=False):
        return ((is_in_map * rows.T) @ columns).clamp_max(1).view_as(like)


@torch.no_grad()
def refine_noisy_boxes(targets: LossTargets, m: Tensor, tolerance: float) -> LossTargets:
    """Refine boxes whose edges have an error of up to `tolerance` times the box size.

    Within that band, each edge moves toward the boundary in the `(B, K, H, W)` maps `m`, weighted
    by their maximum. `box_masks` ramps across the remaining band, and `bboxes` excludes that band.
    """
    boxes, indices = targets.bboxes, targets.box_map_indices
    if targets.box_masks is None or boxes is None or indices is None or not len(boxes):
        return targets
    band = tolerance * (boxes[:, 2:] - boxes[:, :2])
    low, high = boxes - band.repeat(1, 2), boxes + band.repeat(1, 2)
    windows = torch.cat([low[:, :2], high[:, 2:]], dim=1)
    extents, peaks = compute_object_extents(m, windows, indices)
    weights = _MAX_REFINEMENT_WEIGHT * peaks[:, None]
    boxes, band = boxes.lerp(extents.clamp(low, high), weights), (1 - weights) * band
    box_masks = build_soft_box_masks(boxes, band, indices, targets.box_masks)
    return replace(targets, box_masks=box_masks, bboxes=boxes + torch.cat([band, -band], dim=1))
