"""Resize feature maps so that each level is half the size of the previous one."""

from collections.abc import Sequence

from torch import Tensor

from mmseg_iboxcla.models.utils.resize import resize


def build_pyramid(levels: Sequence[Tensor]) -> list[Tensor]:
    """Resize a plain ViT's equal-sized levels by ..., 4, 2, 1 and 1/2. Keep a pyramid as it is."""
    if levels[0].shape[2:] != levels[-1].shape[2:]:
        return list(levels)
    height, width = levels[0].shape[2:]
    factors = [2**power for power in reversed(range(len(levels)))]
    return [
        resize(level, ((height * factor + 1) // 2, (width * factor + 1) // 2))
        for level, factor in zip(levels, factors, strict=True)
    ]
