"""The outputs of one forward pass, which every loss reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from mmseg_iboxcla.models.utils.resize import resize


@dataclass
class NetworkOutputs:
    """The student's or the teacher's outputs for one batch.

    Attributes:
        logits: `(B, 1 + K, h, w)`, background first, at any resolution.
        levels: The feature maps from `extract_feat`.
        size: The labels' `(H, W)`.
        presence: The presence head's logits: `(B, K, h, w)`, or `(B, 1, 1, 1)` for whole images.
    """

    logits: Tensor
    levels: Sequence[Tensor]
    size: tuple[int, ...]
    presence: Tensor | None = None

    @cached_property
    def full_logits(self) -> Tensor:
        """The logits resized to `(B, 1 + K, H, W)`, in float32 or float64."""
        dtype = torch.promote_types(self.logits.dtype, torch.float32)
        return resize(self.logits.to(dtype).contiguous(), self.size)

    @cached_property
    def foreground(self) -> Tensor:
        """The paper's map `m` for each foreground class, `(B, K, H, W)`."""
        return self.full_logits.softmax(1)[:, 1:]

    @cached_property
    def log_odds(self) -> Tensor:
        """`log(m / (1 - m))`, `(B, K, h, w)`, whose gradient is nonzero where `m` saturates."""
        logits = self.logits.to(torch.promote_types(self.logits.dtype, torch.float32))
        below = logits.logcumsumexp(1)[:, :-1]
        above = logits.flip(1).logcumsumexp(1).flip(1)[:, 2:]
        return logits[:, 1:] - torch.cat([below[:, :-1].logaddexp(above), below[:, -1:]], dim=1)
