"""A neck for plain vision transformers."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_iboxcla.models.utils.resize import resize


@MODELS.register_module()
class TokenNeck(BaseModule):
    """Fuse a plain ViT's levels, and upsample the token grid by 4, 2 and 1.

    Args:
        in_channels: Channel count of each backbone level. By default the segmentor infers it.
        channels: Channel count of each output level.
        hidden: Channel count at which the levels, and adjacent tokens, are fused.
        unfold: Whether to add sub-pixel convolutions, which locate edges within a patch. Use it
            with masks or a prior: with boxes alone, one high cell satisfies Eq. 1's maxima.
        norm_cfg: Config of the normalization layers. Defaults to BatchNorm.
    """

    FACTORS = (4, 2, 1)

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 32,
        hidden: int = 128,
        unfold: bool = False,
        norm_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        layer = partial(ConvModule, norm_cfg=norm_cfg or dict(type='BN'))
        self.reduce = layer(sum(in_channels), hidden, 1)
        self.mix = layer(hidden, hidden, 3, padding=1)
        self.blocks = nn.ModuleList(layer(hidden, channels, 1) for _ in self.FACTORS)
        self.unfolders = nn.ModuleList(
            nn.Conv2d(hidden, channels * factor**2, 1, bias=False)
            for factor in (self.FACTORS[:-1] if unfold else ())
        )
        for weight in self.unfolders.parameters():
            nn.init.zeros_(weight)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        grid = levels[-2].shape[2:]  # In a pyramid this level has stride 16, like a ViT's grid.
        tokens = self.reduce(torch.cat([resize(level, grid) for level in levels], dim=1))
        tokens = tokens + self.mix(tokens)
        pyramid = [
            resize(block(tokens), [factor * side for side in grid])
            for block, factor in zip(self.blocks, self.FACTORS, strict=True)
        ]
        for level, unfold in enumerate(self.unfolders):
            pyramid[level] = pyramid[level] + F.pixel_shuffle(unfold(tokens), self.FACTORS[level])
        return pyramid
