"""Read images as 8-bit RGB with their EXIF orientation applied. Errors name the file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import PHOTOMETRIC

from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.utils.concurrency import map_in_threads

_TIFF_SUFFIXES = ('.tif', '.tiff')
IMAGE_SUFFIXES = frozenset(
    {'.jpg', '.jpeg', '.jfif', '.jpe', '.png', '.bmp', '.webp', '.avif', *_TIFF_SUFFIXES}
)
UNSUPPORTED_FORMATS = {
    '.dcm': 'DICOM',
    '.dicom': 'DICOM',
    '.nii': 'NIfTI',
    '.heic': 'HEIF',
    '.heif': 'HEIF',
    '.jxl': 'JPEG XL',
}
MAX_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 512 * 2**20

_TOO_LARGE_MESSAGE = (
    f'the image is over the limit of {MAX_PIXELS // 10**6} megapixels or '
    f'{MAX_IMAGE_BYTES >> 20} MiB. Scale it down or cut it into tiles.'
)


class ImageHeader(NamedTuple):
    """Image metadata. `stored_size` is `(width, height)` before EXIF rotation."""

    stored_size: tuple[int, int]
    orientation: int
    format: str | None
    is_high_depth: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """`(width, height)` when upright."""
        width, height = self.stored_size
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)


@contextmanager
def wrap_decode_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Image.DecompressionBombError as error:
        raise FileError(path, _TOO_LARGE_MESSAGE) from error
    except Exception as error:  # The decoders report a corrupt file with many types of error.
        cause = f'the image cannot be read ({error}). Replace it with an intact copy, or remove it.'
        raise FileError(path, cause) from error


def require_supported_format(path: StrPath) -> None:
    """Raise if the suffix is that of a known image format which cannot be read."""
    if name := UNSUPPORTED_FORMATS.get(os.path.splitext(path)[1].lower()):
        raise FileError(path, f'{name} images are not supported. Convert them to PNG or TIFF.')


def _require_one_frame(path: StrPath, frame_count: int) -> None:
    if frame_count > 1:
        cause = f'the file has {frame_count} pages or frames, and an image must have one.'
        raise FileError(path, f'{cause} Save each as its own file.')


def _read_tiff_header(path: StrPath) -> ImageHeader:
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        # Thumbnails, pyramid levels and transparency masks are not pages of their own.
        keyframes = filter(None, (frame.keyframe for frame in tiff.pages))
        page_count = sum(not (frame.is_reduced or frame.is_mask) for frame in keyframes)
        stack_size = (tiff.imagej_metadata or {}).get('images', page.imagedepth)
        _require_one_frame(path, max(page_count, stack_size))
        channel_count = page.samplesperpixel - sum(map(bool, page.extrasamples))
        is_gray = page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
        if page.samplesperpixel > 4 or (is_gray and channel_count not in (1, 3)):
            cause = f'the image has {page.samplesperpixel} channels, which are not gray or RGB(A).'
            raise FileError(path, f'{cause} Save one or three of them.')
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise ValueError('it is truncated')
        size, orientation = (page.imagewidth, page.imagelength), page.tags.valueof('Orientation', 1)
        return ImageHeader(size, int(orientation), 'TIFF', page.bitspersample > 8)


def read_header(path: StrPath) -> ImageHeader:
    """Read an image's size and orientation without decoding its pixels."""
    require_supported_format(path)
    with wrap_decode_errors(path):
        if os.fspath(path).lower().endswith(_TIFF_SUFFIXES):
            header = _read_tiff_header(path)
        else:
            with Image.open(path) as image:
                if image.format != 'MPO':  # A camera's JPEG, whose other frames are previews.
                    _require_one_frame(path, getattr(image, 'n_frames', 1))
                is_high_depth = image.format == 'PNG' and ';16' in str(image.tile[0].args)
                # A PNG's `getexif` decodes the pixels unless the tag came before them.
                tags = image.getexif() if 'exif' in image.info else Image.Exif()
                orientation = tags.get(ExifTags.Base.Orientation, 1)
                header = ImageHeader(image.size, orientation, image.format, is_high_depth)
        if header.size[0] * header.size[1] > MAX_PIXELS or os.path.getsize(path) > MAX_IMAGE_BYTES:
            raise FileError(path, _TOO_LARGE_MESSAGE)
    return header


def apply_exif_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to the first two axes."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def read_pixels(path: StrPath) -> np.ndarray:
    """Read upright pixels at the file's bit depth: `(H, W)` gray, or `(H, W, 3 or 4)` RGB(A)."""
    header = read_header(path)
    with wrap_decode_errors(path):
        if header.format == 'TIFF':
            return _decode_tiff(path, header)
        if header.format in ('JPEG', 'MPO', 'AVIF'):
            # Unlike OpenCV, Pillow reports a truncated JPEG, and scales a 10-bit AVIF.
            with Image.open(path) as image:
                is_direct = image.mode in ('L', 'RGB', 'RGBA')
                pixels = np.asarray(image if is_direct else image.convert('RGB'))
        else:
            pixels = _decode_with_opencv(path)
        return apply_exif_orientation(pixels, header.orientation)


def _decode_with_opencv(path: StrPath) -> np.ndarray:
    """Decode with OpenCV, which unlike Pillow keeps all 16 bits of a color image."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError('it is truncated or corrupt')
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _decode_tiff(path: StrPath, header: ImageHeader) -> np.ndarray:
    """Decode with OpenCV, which has more codecs, except for the layouts that it misreads."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        is_color_as_gray = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2
        if is_color_as_gray or (header.is_high_depth and page.axes == 'SYX'):
            if page.compression not in tifffile.TIFF.DECOMPRESSORS:
                cause = 'this channel layout is not supported with this compression.'
                raise FileError(path, f'{cause} Save it as PNG, or as a TIFF with Deflate.')
            pixels = np.moveaxis(page.asarray(), page.axes.index('S'), 2)
            pixels = pixels if page.samplesperpixel > 2 else pixels[..., 0]
            pixels = apply_exif_orientation(pixels, header.orientation)
        else:
            pixels = _decode_with_opencv(path)  # It applies the orientation of a TIFF.
        # OpenCV inverts only 8-bit data.
        is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype == np.uint16
    return ~pixels if is_inverted else pixels


def _get_color_channels(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else pixels[..., :3]


def measure_bit_depth(pixels: np.ndarray, path: StrPath) -> int:
    """Return the smallest of 8, 10, 12, 14 and 16 bits that holds every value but alpha."""
    pixels = _get_color_channels(pixels)
    if pixels.dtype.kind not in 'iu' or pixels.min() < 0 or pixels.max() >= 2**16:
        raise FileError(
            path, f'its {pixels.dtype} values have no fixed range. Save as 8 or 16 bits.'
        )
    return next(bits for bits in (8, 10, 12, 14, 16) if pixels.max() < 2**bits)


def find_bit_depth(paths: Iterable[str]) -> int | None:
    """Return the bit depth that holds all 16-bit images in `paths`, or `None` if there are none."""

    def measure_file(path: str) -> int:
        with suppress(FileError):  # The command that uses the image reports it.
            if read_header(path).is_high_depth:
                return measure_bit_depth(read_pixels(path), path)
        return 0

    candidates = (path for path in paths if path.lower().endswith(('.png', *_TIFF_SUFFIXES)))
    return max(map_in_threads(measure_file, candidates), default=0) or None


def convert_to_uint8(pixels: np.ndarray, path: StrPath, bit_depth: int | None = None) -> np.ndarray:
    """Scale `bit_depth` bits to 8, and clip higher values. The default is the image's own depth."""
    if pixels.dtype == np.uint8:
        return pixels
    measured_depth = measure_bit_depth(pixels, path)
    return (pixels >> ((bit_depth or measured_depth) - 8)).clip(max=255).astype(np.uint8)


def convert_to_rgb(pixels: np.ndarray, path: StrPath, bit_depth: int | None = None) -> np.ndarray:
    """Convert the result of `read_pixels` to `(H, W, 3)` 8-bit RGB."""
    pixels = np.ascontiguousarray(convert_to_uint8(_get_color_channels(pixels), path, bit_depth))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def read_image(path: StrPath, bit_depth: int | None = None) -> np.ndarray:
    """Read the upright image as `(H, W, 3)` 8-bit RGB. `bit_depth` applies to a 16-bit file."""
    return convert_to_rgb(read_pixels(path), path, bit_depth)


def read_thumbnail(path: StrPath, header: ImageHeader, size: int = 32) -> np.ndarray:
    """Read the upright image as `(size, size)` gray levels. A JPEG decodes at a reduced scale."""
    # The border is cropped, since it depends on the scale at which the image was decoded.
    options: dict = dict(size=(size + 2,) * 2, resample=Image.Resampling.BILINEAR, reducing_gap=4)
    if header.format != 'JPEG':
        gray = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY)
        return np.asarray(Image.fromarray(gray).resize(**options))[1:-1, 1:-1]
    with wrap_decode_errors(path), Image.open(path) as image:
        _, box = image.draft(None, (4 * size, 4 * size)) or (None, None)
        thumbnail = np.asarray(image.convert('L').resize(box=box, **options))
    return apply_exif_orientation(thumbnail[1:-1, 1:-1], header.orientation)
