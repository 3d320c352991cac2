"""Augment a batch on its device, for training and for test-time augmentation (TTA)."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import torch
from torch import Tensor

from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.resize import resize

_TTA_FLIP_AXES = ((), (2, 3), (3,), (2,))


def rescale_images(images: Tensor, scale: float) -> Tensor:
    return resize(images, [round(side * scale) for side in images.shape[2:]])


def average_tta_outputs(
    forward: Callable[..., NetworkOutputs], images: Tensor, scales: Sequence[float]
) -> NetworkOutputs:
    """Average `forward(view, size)` over one view per scale, cycling through the flips."""
    size, logits, presences = images.shape[2:], [], list[Tensor]()
    for scale, axes in zip(scales, cycle(_TTA_FLIP_AXES), strict=False):
        flip = partial(torch.flip, dims=axes) if axes else lambda maps: maps
        outputs = forward(flip(rescale_images(images, scale)), size)
        logits.append(flip(outputs.full_logits))
        if (presence := outputs.presence) is not None:
            presences.append(resize(flip(presence), [*presences, presence][0].shape[2:]))
    presence = torch.stack(presences).mean(0) if presences else None
    return NetworkOutputs(torch.stack(logits).mean(0), (), size, presence)


def build_gaussian_matrix(sigma: Tensor, length: int) -> Tensor:
    """Build `(..., length, length)` blurs. `sigma`, `(..., 1, 1)`, is relative to `length`."""
    positions = torch.arange(length, device=sigma.device)
    distances = (positions[:, None] - positions) / (sigma * length).clamp_min(0.1)
    # Truncate at 4 sigma: tiny weights would give subnormal products, which are slow on a CPU.
    return (-(distances**2) / 2).masked_fill(distances.abs() > 4, -torch.inf).softmax(-1)


@dataclass(frozen=True)
class BatchAugmentation:
    """Sample color jitter and blur per image, and a scale per batch. Labels need no transform.

    Attributes:
        jitter: Maximum relative change of brightness, contrast and saturation.
        hue: Maximum hue rotation, as a fraction of 360 degrees.
        cast: Maximum relative change of each channel's gain, which simulates white balance.
        blur: Maximum Gaussian sigma, as a fraction of each side. Half of the images are blurred.
        scales: Scale factors to sample from.
    """

    jitter: float = 0.0
    hue: float = 0.0
    cast: float = 0.0
    blur: float = 0.0
    scales: Sequence[float] = (1.0,)

    def __call__(self, images: Tensor, mean: Tensor | float, std: Tensor | float) -> Tensor:
        """Augment `(B, 3, H, W)` images that were normalized by `mean` and `std`."""
        images = rescale_images(images, random.choice(self.scales))
        if self.jitter or self.hue or self.cast:
            with torch.autocast(images.device.type, enabled=False):
                images = (self._jitter_colors(images * std + mean) - mean) / std
        return self._blur(images) if self.blur else images

    def _blur(self, images: Tensor) -> Tensor:
        noise = torch.rand(3, len(images), 1, 1, 1, device=images.device)
        sigmas = self.blur * noise[:2] * (noise[2] < 0.5)
        with torch.autocast(images.device.type, enabled=False):
            vertical, horizontal = map(build_gaussian_matrix, sigmas, images.shape[2:])
            return vertical @ images @ horizontal.mT

    def _jitter_colors(self, pixels: Tensor) -> Tensor:
        """Apply the color transforms, which are linear, as one 3x3 matrix per image."""
        noise = 2 * torch.rand(7, len(pixels), 1, 1, device=pixels.device) - 1
        brightness, contrast, saturation = 1 + self.jitter * noise[:3]
        angle = 2 * math.pi * self.hue * noise[3]
        gains = brightness * (1 + self.cast * noise[4:, :, 0].permute(1, 0, 2))

        identity = torch.eye(3, device=pixels.device)
        gray = torch.full_like(identity, 1 / 3)
        quarter_turn = (identity.roll(1, 0) - identity.roll(1, 1)) / math.sqrt(3)
        chroma = angle.cos() * (identity - gray) + angle.sin() * quarter_turn
        matrix = gains * contrast * (gray + saturation * chroma)
        offset = gains * (1 - contrast) * pixels.mean((1, 2, 3)).view(-1, 1, 1)
        return torch.baddbmm(offset, matrix, pixels.flatten(2)).clamp(0, 255).view(pixels.shape)
