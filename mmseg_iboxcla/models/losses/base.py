"""The interface and the reduction common to all losses."""

import torch
from torch import Tensor, nn

from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.loss_targets import LossTargets


class WeakLoss(nn.Module):
    """Sum a loss over the samples that have its label, and divide by the batch size.

    A distributed run then equals a single process, whichever labels each rank samples.
    """

    needs_teacher = False

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        """Compute `(B,)` losses, 0 for a sample without the label. `None` if no sample has it."""
        raise NotImplementedError

    def forward(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor:
        with torch.autocast(student.logits.device.type, enabled=False):
            losses = self.compute_sample_losses(student, teacher, targets)
        if losses is None:
            # A zero that is still in the graph: DDP waits for every parameter's gradient.
            return student.logits[0, 0, 0, 0].float() * 0
        return self.loss_weight * (losses * targets.sample_weights).mean()


def compute_dice_loss(intersection: Tensor, total: Tensor) -> Tensor:
    """Compute 1 - Dice, which has the gradient of the paper's negative Dice."""
    return 1 - 2 * intersection / total.clamp_min(1e-6)


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` over the last axis where `mask` is true. An empty mask gives 0."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp_min(1)
