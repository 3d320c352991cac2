"""Losses against a mask: the ground truth, the teacher's prediction, or the prior."""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_dice_loss, compute_masked_mean
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.loss_targets import LossTargets
from mmseg_iboxcla.structures.records import IGNORE_INDEX


def compute_mask_dice(m: Tensor, target: Tensor) -> Tensor:
    """Compute Eq. 6, `(B, K)`, from `(B, K, H, W)` maps. In the paper, `target` is `b m_tea`."""
    return compute_dice_loss((m * target).sum((2, 3)), m.sum((2, 3)) + target.sum((2, 3)))


def compute_cross_entropy_plus_dice(student: NetworkOutputs, masks: Tensor) -> Tensor:
    """Compute `(B,)` losses on the labeled pixels of `(B, H, W)` class indices."""
    is_labeled = masks != IGNORE_INDEX
    logits = student.full_logits
    cross_entropy = F.cross_entropy(logits, masks, ignore_index=IGNORE_INDEX, reduction='none')
    classes = torch.arange(1, logits.shape[1], device=masks.device)
    target = (masks[:, None] == classes[:, None, None]).to(cross_entropy.dtype)
    dice = compute_mask_dice(student.foreground * is_labeled[:, None], target)
    mean_cross_entropy = compute_masked_mean(cross_entropy.flatten(1), is_labeled.flatten(1))
    return mean_cross_entropy + compute_masked_mean(dice, target.amax((2, 3)) > 0)


@MODELS.register_module()
class MaskLoss(WeakLoss):
    """Compute the paper's mask loss, cross-entropy plus Dice, on the labeled pixels.

    Args:
        partial_offset: Offset of the foreground logits in the loss, multiplied by the unlabeled
            fraction of the image. Scribbles sample objects more densely than the background, which
            would otherwise enlarge the predicted objects.
        loss_weight: Weight of the loss.
    """

    def __init__(self, partial_offset: float = 1.3, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.partial_offset = partial_offset

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.masks is None:
            return None
        if targets.incomplete is not None:
            offset = self.partial_offset * (targets.masks == IGNORE_INDEX).float().mean((1, 2))
            is_object = torch.arange(student.logits.shape[1], device=offset.device) > 0
            logits = student.logits + (offset[:, None] * is_object)[..., None, None]
            student = NetworkOutputs(logits, student.levels, student.size)
        return compute_cross_entropy_plus_dice(student, targets.masks)


@MODELS.register_module()
class TeacherMaskLoss(WeakLoss):
    """Compute Eq. 6, the Dice loss against the teacher's prediction inside the boxes.

    Args:
        harden: If set, the prediction is thresholded at this fraction of its maximum and used as a
            hard mask. At 0.5 the mask erodes during training, since no other loss dilates it.
        loss_weight: Weight of the loss.
    """

    needs_teacher = True

    def __init__(self, harden: float | None = None, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.harden = harden

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.box_masks is None or teacher is None:
            return None
        target = targets.box_masks * teacher.foreground
        if self.harden is None:
            losses = compute_mask_dice(student.foreground, target)
            return compute_masked_mean(losses, targets.class_has_box)
        # Relative to the maximum, so that a low-confidence object does not become background.
        confidence, index = (target / target.amax((2, 3), keepdim=True).clamp_min(1e-12)).max(1)
        masks = (index + 1) * (confidence > self.harden)
        return compute_cross_entropy_plus_dice(student, masks) * targets.class_has_box.any(1)


@MODELS.register_module()
class PriorLoss(WeakLoss):
    """Compute cross-entropy plus Dice against the pseudo-masks of `BoxToPrior`.

    Args:
        beside_teacher: Multiplier of the loss once the teacher is active.
        loss_weight: Weight of the loss.
    """

    def __init__(self, beside_teacher: float = 0.5, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.beside_teacher = beside_teacher

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.prior is None or targets.prior_weights is None:
            return None
        weights = (1.0 if teacher is None else self.beside_teacher) * targets.prior_weights
        return weights * compute_cross_entropy_plus_dice(student, targets.prior)
