"""Write masks and images as PNG files."""

from pathlib import Path

import av
import numpy as np

from mmseg_iboxcla.fileio.atomic_write import write_bytes
from mmseg_iboxcla.structures.records import Palette


def encode_png(pixels: np.ndarray, palette: Palette | None = None) -> bytes:
    """Encode 8-bit `(H, W)` gray or `(H, W, 3)` RGB pixels, or `(H, W)` indices into `palette`.

    PyAV is used because OpenCV cannot write a palette, and Pillow takes twice as long for RGB.
    """
    if palette is None:
        frame = av.VideoFrame.from_ndarray(pixels, format='rgb24' if pixels.ndim == 3 else 'gray')
    else:
        argb = np.full((256, 4), (255, 0, 0, 0), np.uint8)
        argb[: len(palette), 1:] = palette
        frame = av.VideoFrame.from_ndarray((pixels, argb), format='pal8')
    encoder = av.CodecContext.create('png', 'w')
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    encoder.options = dict(compression_level='1', pred='sub', threads='1')
    return b''.join(map(bytes, encoder.encode(frame) + encoder.encode(None)))


def encode_mask(mask: np.ndarray, palette: Palette) -> bytes:
    """Encode class indices: as 0 and 255 for one foreground class, and otherwise with `palette`."""
    return encode_png(mask * np.uint8(255)) if len(palette) == 2 else encode_png(mask, palette)


def write_png(path: Path, pixels: np.ndarray, palette: Palette | None = None) -> None:
    write_bytes(path, encode_png(pixels, palette))


def write_mask(path: Path, mask: np.ndarray, palette: Palette) -> None:
    write_bytes(path, encode_mask(mask, palette))
