"""Losses for incomplete labels: tags, scribbles, points, or no label."""

import torch
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_masked_mean
from mmseg_iboxcla.models.losses.masks import compute_cross_entropy_plus_dice
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.loss_targets import LossTargets
from mmseg_iboxcla.structures.records import IGNORE_INDEX


@MODELS.register_module()
class TagLoss(WeakLoss):
    """Compute the cross-entropy of each tagged class's top-k pixels.

    `AbsenceLoss` handles the classes that are not tagged.

    Args:
        object_share: Minimum fraction of the image that a tagged class is assumed to cover.
        background_share: Minimum fraction of the image that the background is assumed to cover.
        loss_weight: Weight of the loss.
    """

    def __init__(
        self, object_share: float = 0.03, background_share: float = 0.4, loss_weight: float = 1.0
    ) -> None:
        super().__init__(loss_weight)
        self.fractions = background_share, object_share

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.tags is None:
            return None
        log_probs = student.logits.float().log_softmax(1).flatten(2)
        counts = [max(1, round(fraction * log_probs.shape[2])) for fraction in self.fractions]
        background = log_probs[:, :1].topk(counts[0]).values.mean(2)
        objects = log_probs[:, 1:].topk(counts[1]).values.mean(2)
        return compute_masked_mean(-torch.cat([background, objects], dim=1), targets.tags)


@MODELS.register_module()
class SelfTrainingLoss(WeakLoss):
    """Train unlabeled pixels on the teacher's pseudo-labels, restricted to the tagged classes.

    Args:
        confidence: Minimum teacher probability of a pseudo-label.
        loss_weight: Weight of the loss.
    """

    needs_teacher = True

    def __init__(self, confidence: float = 0.7, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.confidence = confidence

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.incomplete is None or teacher is None:
            return None
        logits = teacher.full_logits
        if targets.tags is not None:
            is_absent = targets.tags.any(1, keepdim=True) & ~targets.tags
            logits = logits.masked_fill(is_absent[..., None, None], -torch.inf)
        confidence, masks = logits.softmax(1).max(1)
        masks = masks.masked_fill(confidence < self.confidence, IGNORE_INDEX)
        if targets.masks is not None:
            masks = torch.where(targets.masks == IGNORE_INDEX, masks, targets.masks)
        return compute_cross_entropy_plus_dice(student, masks) * targets.incomplete
