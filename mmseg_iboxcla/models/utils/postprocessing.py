"""The settings of prediction, and the suppression of regions under the threshold."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from mmseg_iboxcla.errors import UserError

TEST_CFG_DEFAULTS: Mapping[str, Any] = MappingProxyType(
    dict(
        mode='whole',
        scales=(1,),
        temperature=1.0,
        presence=None,
        peak_weight=0.0,
        mixed_precision=False,
    )
)
# Small enough to leave no foreground, and large enough for an 8-bit map to keep the shape.
_SUPPRESSION_FACTOR = 0.05


def validate_test_cfg(cfg: Mapping[str, Any]) -> None:
    if not 0 <= (cfg['presence'] or 0) < 1:
        raise UserError(f'test_cfg.presence must be in [0, 1), got {cfg["presence"]}.')
    if not cfg['temperature'] > 0:
        raise UserError(f'test_cfg.temperature must be above 0, got {cfg["temperature"]}.')
    if not min(cfg['scales'], default=0) > 0:
        raise UserError(f'test_cfg.scales must be numbers above 0, got {cfg["scales"]}.')


def suppress_foreground(logits: Tensor, is_suppressed: Tensor) -> Tensor:
    """Move 95% of a class's probability to the background where `is_suppressed` is true.

    Takes and returns `(B, 1 + K, H, W)` logits. `is_suppressed` broadcasts to `(B, K, H, W)`.
    """
    background, foreground = logits[:, :1], logits[:, 1:]
    moved = torch.where(is_suppressed, foreground + math.log(1 - _SUPPRESSION_FACTOR), -1e4)
    background = torch.cat([background, moved], dim=1).logsumexp(1, keepdim=True)
    foreground = torch.where(is_suppressed, foreground + math.log(_SUPPRESSION_FACTOR), foreground)
    return torch.cat([background, foreground], dim=1)
