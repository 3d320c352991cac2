"""The paper's neck of receptive field blocks."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_iboxcla.models.necks.pyramid import build_pyramid


class ReceptiveFieldBlock(nn.Module):
    """Concatenate branches of kernel size 1, 3, 5 and 7, and fuse them (Section 3.1.1).

    Each branch is a 1x1 reduction and then, for k > 1, 1xk, kx1 and a 3x3 of dilation k.
    """

    KERNEL_SIZES = (3, 5, 7)

    def __init__(self, in_channels: int, channels: int, norm_cfg: dict) -> None:
        super().__init__()
        linear = dict(norm_cfg=norm_cfg, act_cfg=None)
        width = (1 + len(self.KERNEL_SIZES)) * channels
        self.reduce = ConvModule(in_channels, width, 1, **linear)  # All branches' 1x1 layers.
        self.branches = nn.ModuleList(
            nn.Sequential(
                ConvModule(channels, channels, (1, k), padding=(0, k // 2), **linear),
                ConvModule(channels, channels, (k, 1), padding=(k // 2, 0), **linear),
                ConvModule(channels, channels, 3, padding=k, dilation=k, **linear),
            )
            for k in self.KERNEL_SIZES
        )
        self.fuse = ConvModule(width, channels, 1, norm_cfg=norm_cfg)

    def forward(self, level: Tensor) -> Tensor:
        pointwise, *reduced = self.reduce(level).chunk(1 + len(self.KERNEL_SIZES), dim=1)
        dilated = [branch(part) for branch, part in zip(self.branches, reduced, strict=True)]
        return self.fuse(torch.cat([pointwise, *dilated], dim=1))


@MODELS.register_module()
class RFBNeck(BaseModule):
    """Apply a receptive field block to each level, as in the paper.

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
            ReceptiveFieldBlock(width, channels, norm_cfg or dict(type='BN'))
            for width in in_channels
        )

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        pyramid = build_pyramid(levels)
        return [block(level) for block, level in zip(self.blocks, pyramid, strict=True)]
