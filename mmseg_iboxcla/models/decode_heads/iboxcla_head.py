"""The paper's decoder."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule, build_norm_layer
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_iboxcla.models.utils.resize import resize

_FOREGROUND_PRIOR = 0.05


@MODELS.register_module()
class IBoxCLAHead(BaseDecodeHead):
    """Multiply each level by every deeper one, then fuse from deep to shallow (Section 3.1.2).

    Args:
        num_classes: Number of classes, the background included.
        channels: Channel count of every input level, and of the decoder.
        levels: Number of input levels.
        multiply: Whether to multiply the levels before fusing them.
        deconvolve: Whether to upsample by transposed convolutions, instead of bilinearly. In a
            short run they leave checkerboard artifacts, whose peaks satisfy Eq. 1's maxima.
        **kwargs: Arguments of mmseg's `BaseDecodeHead`, such as `norm_cfg`.
    """

    def __init__(
        self,
        num_classes: int,
        channels: int = 32,
        levels: int = 4,
        multiply: bool = True,
        deconvolve: bool = True,
        **kwargs: Any,
    ) -> None:
        defaults = dict(norm_cfg=dict(type='BN'), dropout_ratio=0, out_channels=num_classes)
        super().__init__(
            [channels] * levels,
            channels,
            num_classes=num_classes,
            in_index=list(range(levels)),
            input_transform='multiple_select',
            **defaults | kwargs,
        )
        # raisers[j] upsamples level j to each shallower level, by a factor of 2 per module.
        self.raisers = nn.ModuleList(
            self._build_upsamplers(level if multiply else 0, deconvolve) for level in range(levels)
        )
        self.upsamplers = self._build_upsamplers(levels - 1, deconvolve)
        self.mixers = nn.ModuleList(
            ConvModule(2 * channels, channels, 1, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
            for _ in range(levels - 1)
        )

    def init_weights(self) -> None:
        """Initialize the classifier with a low foreground prior and zero-mean weights.

        From mmseg's near-zero values, the first steps make every foreground weight negative. The
        input features are nonnegative, so no foreground logit could then exceed its bias.
        """
        super().init_weights()
        prior_odds = (self.num_classes - 1) * (1 - _FOREGROUND_PRIOR) / _FOREGROUND_PRIOR
        with torch.no_grad():
            weight = self.conv_seg.weight.normal_(std=self.channels**-0.5)
            weight -= weight.mean(1, keepdim=True)
            self.conv_seg.bias[0] = math.log(prior_odds)

    def _build_upsamplers(self, count: int, deconvolve: bool) -> nn.ModuleList:
        channels, upsamplers = self.channels, nn.ModuleList()
        for _ in range(count):
            conv = (
                nn.ConvTranspose2d(channels, channels, 4, stride=2, padding=1, bias=False)
                if deconvolve
                else nn.Conv2d(channels, channels, 1, bias=False)
            )
            upsamplers.append(nn.Sequential(conv, build_norm_layer(self.norm_cfg, channels)[1]))
        return upsamplers

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Map levels, `(B, channels, H / 4, W / 4)` and smaller, to `(B, 1 + K, h, w)`."""
        levels = self._transform_inputs(inputs)
        products = list(levels)
        for index, upsampled in enumerate(levels):
            for step, upsample in enumerate(self.raisers[index].children(), start=1):
                upsampled = resize(upsample(upsampled), levels[index - step].shape[2:])
                products[index - step] = products[index - step] * upsampled
        fused = products.pop()
        for upsample, mix in zip(self.upsamplers, self.mixers, strict=True):
            level = products.pop()
            fused = mix(torch.cat([level, resize(upsample(fused), level.shape[2:])], dim=1))
        return self.cls_seg(fused)
