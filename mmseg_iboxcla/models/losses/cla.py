"""Section 3.3: contrastive latent anchors."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_masked_mean
from mmseg_iboxcla.models.losses.ibox import compute_improved_box_dice
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.resize import resize
from mmseg_iboxcla.structures.loss_targets import LossTargets

_FALLBACK_PIXEL_COUNT = 4
_QUERY_BLOCK_SIZE = 256


def fuse_features(levels: Sequence[Tensor], size: Sequence[int]) -> Tensor:
    """Resize and concatenate the levels to `(B, N, C)`, with `N = h w` (Section 3.1.3)."""
    return torch.cat([resize(level, size).permute(0, 2, 3, 1) for level in levels], 3).flatten(1, 2)


def compute_polyp_anchors(f_tea: Tensor, confidence: Tensor, threshold: float) -> Tensor:
    """Compute Eq. 3's `r_plp`, `(B, K, C)`, from `(B, N, C)` features and `(B, K, N)` confidences.

    If no pixel exceeds `threshold`, the fallback is the most confident pixels inside the box.
    """
    is_confident = confidence > threshold
    top = confidence.topk(min(_FALLBACK_PIXEL_COUNT, confidence.shape[2]))
    fallback = torch.zeros_like(is_confident).scatter(2, top.indices, top.values > 0)
    selected = is_confident.where(is_confident.any(2, keepdim=True), fallback).to(confidence.dtype)
    return selected @ f_tea.to(selected.dtype) / selected.sum(2, keepdim=True).clamp_min(1)


def compute_background_anchors(f_tea: Tensor, keys: Tensor, is_background: Tensor) -> Tensor:
    """Compute Eq. 3's `r_bgd`: `(B, N, C)` queries attend to the background of `(B, M, C)` keys.

    The `(N, M)` weights are never stored at once. The scale is the paper's, with `d_k = C`.
    An image with no background attends to all keys, to stay finite; callers exclude it.
    """
    key_mask = is_background | ~is_background.any(1, keepdim=True)
    if keys.is_cpu and keys.dtype == torch.bfloat16:
        # The CPU's fused kernel runs at float32 speed, a third of that of plain products.
        bias = torch.where(key_mask, 0, -torch.inf).to(keys.dtype)[:, None]
        scaled = (keys.mT * keys.shape[2] ** -0.5).contiguous()
        blocks = f_tea.split(_QUERY_BLOCK_SIZE, 1)
        return torch.cat([(block @ scaled).add_(bias).softmax(2) @ keys for block in blocks], dim=1)
    keys = keys[:, None]
    return F.scaled_dot_product_attention(f_tea[:, None], keys, keys, key_mask[:, None, None])[:, 0]


def compute_contrastive_map(
    f: Tensor, r_plp: Tensor, r_bgd: Tensor, has_box: Tensor, temperature: float
) -> Tensor:
    """Compute Eq. 4, `(B, K, N)`: a softmax over `r_bgd` and each `r_plp` in `has_box`."""
    f, r_bgd = f.to(r_plp.dtype), F.normalize(r_bgd.to(r_plp.dtype), dim=2)
    dots = torch.cat([(f * r_bgd).sum(2)[:, None], F.normalize(r_plp, dim=2) @ f.mT], dim=1)
    cosines = dots / f.norm(dim=2).clamp_min(1e-6)[:, None]
    is_valid = F.pad(has_box, (1, 0), value=True)[..., None]
    return (cosines / temperature).masked_fill(~is_valid, -torch.inf).softmax(1)[:, 1:]


@MODELS.register_module()
class CLALoss(WeakLoss):
    """Compute Eq. 5, the improved box Dice of the contrastive map, with the paper's defaults.

    Args:
        high: Teacher probability above which a pixel inside a box is part of its class's anchor.
        low: Teacher probability below which a pixel is background.
        temperature: Divisor of the cosine similarities. At 1 the map lies in [0.12, 0.88].
        level: Index of the level at whose size the features are fused.
        key_stride: Stride of the background keys. A value above 1 is a faster approximation.
        loss_weight: Weight of the loss.
    """

    needs_teacher = True

    def __init__(
        self,
        high: float = 0.8,
        low: float = 0.5,
        temperature: float = 1.0,
        level: int = 0,
        key_stride: int = 1,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(loss_weight)
        self.high, self.low, self.temperature = high, low, temperature
        self.level, self.key_stride = level, key_stride

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.box_masks is None or teacher is None:
            return None
        size = student.levels[self.level].shape[2:]
        f_tea = fuse_features(teacher.levels, size)
        m_tea = targets.box_masks * teacher.foreground
        confidence = F.adaptive_avg_pool2d(m_tea, (size[0], size[1]))
        grid = slice(None, None, self.key_stride)
        keys = f_tea.unflatten(1, size)[:, grid, grid].flatten(1, 2)
        is_background = (confidence.amax(1) < self.low)[:, grid, grid].flatten(1)

        f = fuse_features(student.levels, size)
        r_plp = compute_polyp_anchors(f_tea, confidence.flatten(2), self.high)
        r_bgd = compute_background_anchors(f_tea, keys, is_background)
        m_ctr = compute_contrastive_map(f, r_plp, r_bgd, targets.class_has_box, self.temperature)
        m_ctr = resize(m_ctr.unflatten(2, size), student.size)
        losses = compute_improved_box_dice(m_ctr, targets.box_masks)
        return compute_masked_mean(losses, targets.class_has_box) * is_background.any(1)
