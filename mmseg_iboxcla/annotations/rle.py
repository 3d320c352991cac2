"""Encode and decode run-length masks with pycocotools."""

import re

import numpy as np
from pycocotools import mask as coco_mask

from mmseg_iboxcla.structures.records import RunLengthEncoding

# pycocotools reads past the end of a string whose last count is incomplete.
_COMPRESSED_COUNTS = re.compile(r'(?:[P-o]{0,5}[0-O])+')


def encode_rle(binary: np.ndarray) -> dict:
    """Encode an `(H, W)` boolean mask as a compressed COCO `segmentation`."""
    rle = coco_mask.encode(np.asfortranarray(binary, np.uint8))
    return dict(size=rle['size'], counts=rle['counts'].decode())


def build_run_lengths(binary: np.ndarray, left: int = 0, top: int = 0) -> RunLengthEncoding:
    """Encode an `(H, W)` boolean mask whose top-left pixel is at `left`, `top` in its image."""
    height, width = binary.shape
    window = left, top, left + width, top + height
    return RunLengthEncoding(encode_rle(binary)['counts'], 'F', window)


def decode_rle(mask: np.ndarray, rle: RunLengthEncoding, value: int) -> None:
    """Set the foreground pixels of `rle` to `value` in the `(H, W)` mask."""
    x1, y1, x2, y2 = rle.window
    window, counts = mask[y1:y2, x1:x2], rle.counts
    if isinstance(counts, tuple) and sum(counts) == window.size and min(counts) >= 0:
        plain = dict(size=window.shape, counts=counts)
        counts = coco_mask.frPyObjects(plain, *window.shape)['counts'].decode()
    if not (isinstance(counts, str) and _has_pixel_count(counts, window.size)):
        raise ValueError(f'its run lengths must add up to {window.size} pixels')
    pixels = coco_mask.decode(dict(size=[window.size, 1], counts=counts))
    window[pixels.reshape(window.shape, order=rle.order) > 0] = value


def _has_pixel_count(counts: str, pixel_count: int) -> bool:
    """Check the total of `counts`: pycocotools returns uninitialized memory if it is too small."""

    def fits_in(size: int) -> bool:
        try:
            return coco_mask.decode(dict(size=[size, 1], counts=counts)) is not None
        except ValueError:
            return False

    is_valid = pixel_count > 0 and _COMPRESSED_COUNTS.fullmatch(counts) is not None
    return is_valid and fits_in(pixel_count) and not fits_in(pixel_count - 1)
