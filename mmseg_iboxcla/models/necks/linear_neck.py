"""A neck of 1x1 convolutions."""

from collections.abc import Sequence

from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_iboxcla.models.necks.pyramid import build_pyramid


@MODELS.register_module()
class LinearNeck(BaseModule):
    """Reduce each level by a 1x1 convolution, for backbones with global attention.

    Args:
        in_channels: Channel count of each backbone level. By default the segmentor infers it.
        channels: Channel count of each output level.
        norm_cfg: Config of the normalization layers. Defaults to BatchNorm.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 32, norm_cfg: dict | None = None
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            ConvModule(width, channels, 1, norm_cfg=norm_cfg or dict(type='BN'))
            for width in in_channels
        )

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        reduced = [block(level) for block, level in zip(self.blocks, levels, strict=True)]
        return build_pyramid(reduced)
