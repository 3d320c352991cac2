"""Synthetic colonoscopy-like frames: folds, vessels, glare, and irregular low-contrast polyps."""

from pathlib import Path

import cv2
import numpy as np

from mmseg_iboxcla.fileio.atomic_write import write_text
from mmseg_iboxcla.fileio.png import write_png
from mmseg_iboxcla.structures.geometry import extract_boxes, rasterize_polygon

_MUCOSA_COLOR = np.array([0.80, 0.45, 0.36])
_CLASS_TINTS = np.array([[1.02, 0.86, 0.88], [1.04, 1.22, 0.80], [0.86, 0.90, 1.30]])


def _generate_noise(rng: np.random.Generator, size: int, grid_size: int) -> np.ndarray:
    coarse = rng.standard_normal((grid_size, grid_size), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _generate_background(rng: np.random.Generator, size: int) -> np.ndarray:
    """Generate the bowel wall, `(size, size, 3)` in [0, 1]: concentric folds around a lumen."""
    y, x = np.mgrid[:size, :size] / size
    center = rng.uniform(0.1, 0.9, 2)
    depth = np.hypot(x - center[0], y - center[1]) + 0.025 * _generate_noise(rng, size, 4)
    folds = np.sin(np.sqrt(depth.clip(0)) * rng.uniform(18, 34)) ** 8
    texture = 0.92 + 0.16 * folds + 0.04 * _generate_noise(rng, size, 6)
    light = (0.45 + 0.55 * np.tanh(3 * depth)) * texture
    vessels = np.exp(-((_generate_noise(rng, size, 9) / 0.07) ** 2))[..., None] * [0.03, 0.13, 0.1]
    return light[..., None] * (_MUCOSA_COLOR + rng.normal(0, 0.03, 3)) * (1 - vessels)


def _generate_polyp_mask(rng: np.random.Generator, size: int) -> np.ndarray:
    """Generate the boolean mask of a lobed, elongated polyp."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    lobes = sum(
        rng.uniform(0, 0.42 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 3, 4)
    )
    points = (1 + lobes) * (np.cos(angles) + 1j * rng.uniform(0.6, 1) * np.sin(angles))
    points *= rng.uniform(0.09, 0.22) * np.exp(1j * rng.uniform(0, np.pi))
    polyp_mask = np.zeros((size, size), bool)
    vertices = np.c_[points.real, points.imag] + rng.uniform(0.2, 0.8, 2)
    rasterize_polygon(polyp_mask, size * vertices, True)
    return polyp_mask


def generate_frame(
    rng: np.random.Generator, size: int = 128, classes: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Generate an RGB frame and its mask, with up to three polyps of 1 to 3 `classes`."""
    image, mask = _generate_background(rng, size), np.zeros((size, size), np.uint8)
    for _ in range(rng.choice(4, p=[0.12, 0.5, 0.26, 0.12])):
        polyp_mask, label = _generate_polyp_mask(rng, size), rng.integers(classes)
        if cv2.dilate(mask, np.ones((7, 7), np.uint8))[polyp_mask].any():
            continue
        mask[polyp_mask] = label + 1
        height_map = np.sqrt(
            cv2.distanceTransform(polyp_mask.view(np.uint8), cv2.DIST_L2, 3) / size
        )
        shading = 0.9 + 0.6 * height_map + 0.035 * _generate_noise(rng, size, size // 3)
        surface = cv2.blur(image, (size // 8,) * 2) * _CLASS_TINTS[label] * shading[..., None]
        blend = cv2.GaussianBlur(polyp_mask.astype(np.float32), (0, 0), size / 160)[..., None]
        image += blend * (surface - image)
    glare = _generate_noise(rng, size, size // 4) + 0.6 * _generate_noise(rng, size, 4)
    glare = (glare - 2.7).clip(0, 0.4) / 0.4
    image += glare[..., None] * (1 - image) + rng.normal(0, 0.012, image.shape)
    return (255 * image.clip(0, 1)).astype(np.uint8), mask


def write_dataset(
    output_directory: Path,
    count: int,
    seed: int,
    size: int = 128,
    classes: int = 1,
    masks: bool = True,
) -> None:
    """Write `images/`, with either `masks/` or only a `boxes.csv`."""
    rng, rows = np.random.default_rng(seed), ['image,xmin,ymin,xmax,ymax,class']
    for index in range(count):
        image, mask = generate_frame(rng, size, classes)
        file = f'synthetic_{index:04d}.png'
        write_png(output_directory / 'images' / file, image)
        if masks:
            write_png(
                output_directory / 'masks' / file, mask * np.uint8(255 if classes == 1 else 1)
            )
        names = ['polyp'] if classes == 1 else [f'class_{k + 1}' for k in range(classes)]
        rows += [
            f'{file},{x1:g},{y1:g},{x2:g},{y2:g},{names[label - 1]}'
            for (x1, y1, x2, y2), label in zip(*extract_boxes(mask), strict=True)
        ] or [f'{file},,,,,']
    if not masks:
        write_text(output_directory / 'boxes.csv', '\n'.join(rows) + '\n')
