"""Resize and crop feature maps bilinearly."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Resize `(B, C, h, w)` maps to `(B, C, *size)`."""
    if maps.shape[2:] == tuple(size):
        return maps
    return F.interpolate(maps, tuple(size), mode='bilinear', align_corners=False)


def crop_boxes(maps: Tensor, boxes: Tensor, indices: Tensor, side: int) -> Tensor:
    """Crop `(M, side, side)` patches. `indices` selects among the `B * K` maps, `(H, W)` each."""
    rois = torch.cat([indices[:, None], boxes], dim=1).to(maps.dtype)
    return roi_align(maps.flatten(0, 1)[:, None], rois, side, sampling_ratio=1, aligned=True)[:, 0]
