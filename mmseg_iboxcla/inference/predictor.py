"""Prediction from a model file."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmseg_iboxcla.errors import FileError, StrPath, UserError
from mmseg_iboxcla.fileio.atomic_write import compute_digest
from mmseg_iboxcla.fileio.images import convert_to_rgb, read_image
from mmseg_iboxcla.inference.backends import is_onnx, load_onnx_backend, load_torch_backend
from mmseg_iboxcla.inference.prediction import Prediction
from mmseg_iboxcla.utils.concurrency import map_in_threads

_INTERPOLATIONS = dict(
    nearest=cv2.INTER_NEAREST,
    bilinear=cv2.INTER_LINEAR,
    bicubic=cv2.INTER_CUBIC,
    area=cv2.INTER_AREA,
    lanczos=cv2.INTER_LANCZOS4,
)


class Predictor:
    """Load a model file. `Predictor(path)(image)` returns the image's `Prediction`.

    Args:
        path: A `.safetensors` or `.onnx` model.
        device: A PyTorch device. Defaults to CUDA if it is available.
        exact: Whether to compute in float32 instead of the device's fastest precision.
        **test_cfg: Overrides of a `.safetensors` model's `test_cfg`, such as `presence`.
    """

    def __init__(
        self, path: StrPath, device: str | None = None, exact: bool = False, **test_cfg: Any
    ) -> None:
        path = Path(path)
        if not path.is_file() or path.suffix.lower() not in ('.safetensors', '.onnx'):
            raise FileError(path, 'no such model. Give a model.safetensors or an .onnx file.')
        if not is_onnx(path):
            self._backend = load_torch_backend(path, device, exact, test_cfg)
        elif test_cfg:
            cause = f'an export has its {" and ".join(test_cfg)} built in.'
            raise FileError(path, f'{cause} Predict from the .safetensors file.')
        else:
            self._backend = load_onnx_backend(path)
        self.spec = self._backend.spec
        # All that determines the predictions. An output directory accepts only one such set.
        self.settings = dict(model=compute_digest(path), exact=exact or is_onnx(path), **test_cfg)

    def __call__(self, image: StrPath | np.ndarray | Image.Image) -> Prediction:
        """Predict for a file, a Pillow image, or RGB `(H, W, 3)` or gray `(H, W)` pixels."""
        pixels = _load_pixels(image, self.spec.bit_depth)
        return self._build_prediction(self._backend.run(self.resize(pixels)[None]), 0, pixels)

    def _build_prediction(self, outputs: dict, index: int, image: np.ndarray) -> Prediction:
        return Prediction(
            shape=image.shape[:2],
            classes=self.spec.classes,
            has_background=self.spec.has_background,
            **{name: maps[index] for name, maps in outputs.items()},
        )

    def resize(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` to the network's input size."""
        method = _INTERPOLATIONS[self.spec.interpolation]
        return cv2.resize(image, self.spec.size, interpolation=method)

    def stream[Key](
        self, images: Iterable[tuple[Key, np.ndarray]], batch_size: int = 4
    ) -> Iterator[tuple[Key, np.ndarray, Prediction]]:
        """Predict for `(key, RGB pixels)` pairs in batches, in order and in constant memory."""

        def run_batch(batch: tuple[tuple, ...]) -> tuple[tuple[tuple, ...], dict]:
            return batch, self._backend.run(np.stack([inputs for _, _, inputs in batch]))

        resized = map_in_threads(
            lambda item: (*item, self.resize(item[1])), images, buffer_size=batch_size
        )
        for batch, outputs in self._backend.map(run_batch, batched(resized, batch_size)):
            for index, (key, image, _) in enumerate(batch):
                yield key, image, self._build_prediction(outputs, index, image)


def _load_pixels(image: StrPath | np.ndarray | Image.Image, bit_depth: int | None) -> np.ndarray:
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        is_high_depth = upright.mode.startswith(('I', 'F'))  # `convert` would clip these at 255.
        pixels = np.asarray(upright if is_high_depth else upright.convert('RGB'))
        return convert_to_rgb(pixels, 'image', bit_depth)
    if not isinstance(image, np.ndarray):
        return read_image(image, bit_depth)
    has_valid_shape = image.ndim >= 2 and image.shape[2:] in ((), (3,), (4,))
    if image.dtype not in (np.uint8, np.uint16) or not has_valid_shape:
        raise UserError(
            f'image must be uint8 or uint16, (H, W, 3) or (H, W); got {image.dtype} {image.shape}.'
        )
    return convert_to_rgb(image, 'image', bit_depth)
