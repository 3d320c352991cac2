"""A confidence for each predicted region: whether it is an object or a false alarm."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.resize import resize
from mmseg_iboxcla.structures.loss_targets import LossTargets

UNCALIBRATED_THRESHOLD = 0.1
_CELL_SIZE = 8  # Regions are connected on a grid with this stride, in input pixels.
_MASKED_LOGIT = -1e4


@MODELS.register_module()
class ConfidenceHead(nn.Module):
    """Attention layers on the backbone's tokens that score each region of the prediction.

    The buffer `threshold`, which `CalibrationHook` sets, is saved with the weights.

    Args:
        in_channels: Channel count of each backbone level. The segmentor sets it.
        num_classes: Number of classes, the background included. The segmentor sets it.
        channels: Width of the attention layers, a multiple of 32.
        depth: Number of attention layers.
        backbone_gradient: Multiplier of the gradient that reaches the backbone.
        loss_weight: Weight of the loss.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        num_classes: int,
        channels: int = 128,
        depth: int = 2,
        backbone_gradient: float = 1.0,
        loss_weight: float = 0.25,
    ) -> None:
        super().__init__()
        if channels <= 0 or channels % 32:
            raise UserError(f'channels must be a positive multiple of 32, got {channels}.')
        self.backbone_gradient, self.loss_weight = backbone_gradient, loss_weight
        self.projection = nn.Linear(sum(in_channels), channels)
        self.layers = nn.Sequential(*(Block(channels, channels // 32, 2) for _ in range(depth)))
        self.norm = nn.LayerNorm(channels)
        self.classifier = nn.Linear(channels, num_classes - 1)
        self.threshold = nn.Buffer(torch.tensor(UNCALIBRATED_THRESHOLD))

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Map the backbone's levels to `(B, K, h, w)` logits, at a stride of about 16."""
        grid = levels[-2:][0].shape[2:]
        sequences = [resize(level, grid).flatten(2).mT for level in levels]
        tokens = torch.cat([F.layer_norm(x, x.shape[2:]) for x in sequences], dim=2)
        if self.training:
            tokens = tokens.detach().lerp(tokens, self.backbone_gradient)
        tokens = self.norm(self.layers(self.projection(tokens)))
        return self.classifier(F.gelu(tokens)).mT.unflatten(2, grid).float()

    def loss(self, outputs: NetworkOutputs, targets: LossTargets) -> Tensor:
        """Compute the cross-entropy where the segmenter responds, in and outside the labels."""
        assert outputs.presence is not None
        responses = outputs.log_odds.detach()
        logits = resize(outputs.presence, responses.shape[2:]).flatten(2)
        is_object, is_background = targets.get_class_regions(responses)

        weights = ((responses.sigmoid() + 1e-4) * is_object).flatten(2)
        object_loss = (F.softplus(-logits) * weights).sum(2) / weights.sum(2).clamp_min(1e-6)

        # Two hard negatives: the segmenter's likeliest false alarm, and this head's.
        is_excluded = ~is_background.flatten(2)
        weights = responses.flatten(2).clamp_max(2).masked_fill(is_excluded, _MASKED_LOGIT)
        candidate = (logits * weights.softmax(2)).sum(2)
        peak = logits.masked_fill(is_excluded, _MASKED_LOGIT).amax(2)
        background_loss = (F.softplus(candidate) + F.softplus(peak)) / 2 * ~is_excluded.all(2)
        return self.loss_weight * (object_loss + background_loss).mean()

    def compute_confidence(self, outputs: NetworkOutputs, peak_weight: float) -> Tensor:
        """Compute `(B, K, H, W)` confidences, each constant over a connected predicted region."""
        assert outputs.presence is not None
        logits = outputs.full_logits
        margins = F.max_pool2d(logits[:, 1:] - logits[:, :1], _CELL_SIZE, ceil_mode=True)
        scores = resize(outputs.presence, margins.shape[2:]) + peak_weight * margins
        cells = propagate_region_maximum(scores.sigmoid(), margins > 0)
        height, width = outputs.size
        return F.interpolate(cells, scale_factor=_CELL_SIZE)[..., :height, :width]


def propagate_region_maximum(values: Tensor, mask: Tensor) -> Tensor:
    """Give each 8-connected region of `mask` its maximum of the positive `(B, K, h, w)` values.

    Repeated pooling replaces connected-component labeling, which ONNX and CUDA lack. It is exact
    for regions whose paths are no longer than the grid's side.
    """
    weights = mask.to(values.dtype)
    maxima = values * weights
    for _ in range(max(values.shape[2:])):
        maxima = F.max_pool2d(maxima, 3, stride=1, padding=1) * weights
    return torch.where(mask, maxima, values)
