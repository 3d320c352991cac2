"""Section 3.2: the improved box-dice."""

from mmseg.registry import MODELS
from torch import Tensor

from mmseg_iboxcla.models.losses.base import WeakLoss, compute_dice_loss, compute_masked_mean
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.loss_targets import LossTargets


def decouple_shape(m: Tensor) -> tuple[Tensor, Tensor]:
    """Compute Eq. 1 for `(B, K, H, W)`: maxima `o`, `(B, K, H, 1)`, and `v`, `(B, K, 1, W)`."""
    return m.max(3, keepdim=True).values, m.max(2, keepdim=True).values


def compute_confusion_regions(b: Tensor) -> Tensor:
    """Compute `c = o_b v_b - b`, `(B, K, H, W)`: where one box's rows cross another's columns."""
    return b.amax(3, keepdim=True) * b.amax(2, keepdim=True) - b


def compute_improved_box_dice(
    m: Tensor, b: Tensor, decouple: bool = True, swap: bool = True
) -> Tensor:
    """Compute Eq. 2, `(B, K)`, for `(B, K, H, W)` maps and the proxy `p = m c + o v (1 - c)`.

    The proxy map is never built. Since `b c = 0`, `|b p|` is `o' b v`, and `|p|` is `|o| |v|`
    corrected on the confusion regions.
    """
    axes = (2, 3)
    if not decouple:
        return compute_dice_loss((m * b).sum(axes), b.sum(axes) + m.sum(axes))
    o, v = decouple_shape(m)
    intersection = (o * (b @ v.mT)).sum(axes)
    area = o.sum(axes) * v.sum(axes)
    if swap:
        c = compute_confusion_regions(b)
        area = area + (m * c).sum(axes) - (o * (c @ v.mT)).sum(axes)
    return compute_dice_loss(intersection, b.sum(axes) + area)


@MODELS.register_module()
class IBoxLoss(WeakLoss):
    """Compute Eq. 2, averaged over the classes that have a box in the image.

    Args:
        decouple: Whether to use shape decoupling. If not, it is Dice against the filled boxes.
        swap: Whether to use confusion-region swapping.
        loss_weight: Weight of the loss.
    """

    def __init__(self, decouple: bool = True, swap: bool = True, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.decouple, self.swap = decouple, swap

    def compute_sample_losses(
        self, student: NetworkOutputs, teacher: NetworkOutputs | None, targets: LossTargets
    ) -> Tensor | None:
        if targets.box_masks is None:
            return None
        m, b = student.foreground, targets.box_masks
        losses = compute_improved_box_dice(m, b, self.decouple, self.swap)
        return compute_masked_mean(losses, targets.class_has_box)
