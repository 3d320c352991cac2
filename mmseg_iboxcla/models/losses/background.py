"""A loss for absent classes, for which the box Dice has no gradient."""

from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_masked_mean
from mmseg_iboxcla.models.losses.projection import compute_projection_bce
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.loss_targets import LossTargets


@MODELS.register_module()
class AbsenceLoss(WeakLoss):
    """Compute the cross-entropy of the row and column maxima of each absent class.

    A small false positive would vanish in a mean over pixels. The loss is zero for an image that
    contains every class, so Eq. 7 is unchanged on the paper's data.

    Args:
        loss_weight: Weight of the loss.
    """

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        log_odds = student.log_odds
        batch_size, class_count = log_odds.shape[:2]
        _, is_absent = targets.get_known_classes(batch_size, class_count, log_odds.device)
        return compute_masked_mean(compute_projection_bce(log_odds, present=False), is_absent)
