"""Cross-entropy on the row and column projections of each box."""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_masked_mean
from mmseg_iboxcla.models.losses.ibox import decouple_shape
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.resize import crop_boxes
from mmseg_iboxcla.structures.loss_targets import LossTargets

_CROP_SIZE = 16
_MASKED_LOGIT = -1e4


def compute_projection_bce(log_odds: Tensor, present: bool) -> Tensor:
    """Add the mean cross-entropies of the row and column maxima: `(B, K, H, W)` to `(B, K)`."""
    sign = -1 if present else 1
    rows, columns = (F.softplus(sign * peaks).mean((2, 3)) for peaks in decouple_shape(log_odds))
    return rows + columns


@MODELS.register_module()
class BoxProjectionLoss(WeakLoss):
    """Require foreground in each row and column of a box, and none outside the class's boxes.

    It covers two failure cases of Eq. 2: objects in the same rows satisfy each other's maxima,
    and Dice has no gradient where a wrong prediction saturates.

    Args:
        loss_weight: Weight of the loss.
    """

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        boxes, map_indices, log_odds = targets.bboxes, targets.box_map_indices, student.log_odds
        if targets.box_masks is None or boxes is None or map_indices is None:
            return None
        is_in_box = F.adaptive_max_pool2d(targets.box_masks, log_odds.shape[2:]) > 0
        outside_logits = log_odds.masked_fill(is_in_box, _MASKED_LOGIT)
        outside_loss = compute_projection_bce(outside_logits, present=False)

        (height, width), (rows, columns) = student.size, log_odds.shape[2:]
        scaled = boxes[:, 0::2] * (columns / width), boxes[:, 1::2] * (rows / height)
        crops = crop_boxes(log_odds, torch.stack(scaled, dim=2).flatten(1), map_indices, _CROP_SIZE)
        box_losses = compute_projection_bce(crops[:, None], present=True)[:, 0]
        is_in_map = map_indices == torch.arange(outside_loss.numel(), device=boxes.device)[:, None]
        inside_loss = compute_masked_mean(box_losses, is_in_map).view_as(outside_loss)
        return compute_masked_mean(outside_loss + inside_loss, targets.class_has_box)
