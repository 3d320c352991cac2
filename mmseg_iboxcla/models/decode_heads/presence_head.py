"""One confidence for the whole image."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs

# sigmoid(8) = 0.9997, so the head accepts every image until it is trained on negative samples.
_INITIAL_LOGIT = 8.0


@MODELS.register_module()
class PresenceHead(nn.Module):
    """A linear classifier of the whole image, on the backbone's detached features.

    Args:
        in_channels: Channel count of each backbone level. The last two are pooled.
        num_classes: Unused: one logit serves all classes. The segmentor sets it.
        loss_weight: Weight of the cross-entropy.
    """

    threshold = 0.5

    def __init__(
        self, in_channels: Sequence[int], num_classes: int = 2, loss_weight: float = 0.1
    ) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.classifier = nn.Linear(sum(in_channels[-2:]), 1)
        nn.init.zeros_(self.classifier.weight)
        nn.init.constant_(self.classifier.bias, _INITIAL_LOGIT)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Map the backbone's levels to `(B, 1, 1, 1)` logits."""
        tokens = (level.detach().flatten(2).mT for level in levels[-2:])
        pooled = [F.layer_norm(level, level.shape[2:]).mean(1) for level in tokens]
        return self.classifier(torch.cat(pooled, dim=1))[..., None, None].float()

    def loss(self, logits: Tensor, is_positive: Tensor, is_negative: Tensor) -> Tensor:
        """Compute the cross-entropy of `(B,)` logits, on the images whose label is known."""
        losses = F.softplus(-logits) * is_positive + F.softplus(logits) * is_negative
        return self.loss_weight * losses.mean()

    def compute_confidence(self, outputs: NetworkOutputs, peak_weight: float) -> Tensor:
        """Compute `(B, 1, 1, 1)` confidences, shifted by the maximum foreground logit."""
        assert outputs.presence is not None
        peak = (outputs.logits[:, 1:] - outputs.logits[:, :1]).amax((1, 2, 3), keepdim=True)
        return (outputs.presence + peak_weight * (peak - _INITIAL_LOGIT)).sigmoid()
