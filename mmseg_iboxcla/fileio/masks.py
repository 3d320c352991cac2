"""Infer how a set of mask files encodes its classes, and decode masks."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.images import (
    apply_exif_orientation,
    convert_to_uint8,
    read_header,
    read_pixels,
    wrap_decode_errors,
)
from mmseg_iboxcla.structures.records import (
    DEFAULT_CLASS,
    IGNORE_INDEX,
    Color,
    MaskEncoding,
    MaskFile,
)
from mmseg_iboxcla.utils.concurrency import map_in_threads

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
ClassNames = dict[int | Color, str]
"""The class name of each mask index or color that the data names."""

_VOC_VOID = (224, 224, 192)
_INITIAL_SAMPLE_SIZE = 64
_MIN_GRAY_LEVEL = 64  # Lower gray values are class indices.
_MAX_EXACT_COLORS = 64  # Beyond this, and unless each fills an area, colors are noise.
_COLOR_TOLERANCE = 48  # Noisy colors that differ by less than this in every channel are one class.


def read_mask_pixels(path: str) -> np.ndarray:
    """Read 8-bit pixels: `(H, W)` if all channels are equal, and `(H, W, 3)` otherwise."""
    pixels = _read_mat(path) if path.lower().endswith('.mat') else read_pixels(path)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels = pixels[..., :3] * (pixels[..., 3:] > 0)
    pixels = convert_to_uint8(pixels, path)
    if pixels.ndim == 3:
        red, green, blue = cv2.split(pixels)
        if max(cv2.norm(green, other, cv2.NORM_INF) for other in (red, blue)) <= 8:
            return green
    return pixels


def read_instance_ids(path: str) -> np.ndarray:
    """Read `(H, W)` palette indices, packed colors or gray levels, at the file's bit depth."""
    if indexed := read_palette_image(path):
        return indexed[0]
    pixels = read_pixels(path)
    return pixels if pixels.ndim == 2 else _pack_colors(pixels[..., :3])


def _read_mat(path: str) -> np.ndarray:
    from scipy.io import loadmat  # Slow to import, and only SIFT-Flow needs it.

    try:
        return loadmat(path, variable_names=['S'])['S'].astype(np.uint8)
    except Exception as error:  # SciPy reports a corrupt file with many types of error.
        cause = f'it has no labels under the key S ({error!r}). Replace it with an intact copy.'
        raise FileError(path, cause) from error


def _pack_colors(pixels: np.ndarray) -> np.ndarray:
    """Pack each color into the integer 0xRRGGBB."""
    if pixels.ndim == 2:
        return pixels.astype(np.int32) * 0x010101
    return pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _unpack_color(code: int) -> Color:
    return code >> 16, code >> 8 & 255, code & 255


def _count_colors(pixels: np.ndarray, where: np.ndarray | None = None) -> Counter[Color]:
    if pixels.ndim == 2:
        levels = cv2.calcHist([pixels], [0], where, [256], [0, 256]).ravel().tolist()
        return Counter({(v, v, v): int(count) for v, count in enumerate(levels) if count})
    packed = _pack_colors(pixels)
    codes, counts = np.unique(packed if where is None else packed[where > 0], return_counts=True)
    return Counter(dict(zip(map(_unpack_color, codes.tolist()), counts.tolist(), strict=True)))


class _ColorStatistics(NamedTuple):
    """The colors of one mask: all in `seen`, and those of uniform areas in `solid`.

    `palette` has the color of each index in use. `is_adaptive` says that it has no other colors.
    """

    seen: set[Color]
    solid: Counter[Color]
    lossy: bool
    palette: dict[int, Color]
    is_adaptive: bool = True


def _find_uniform_pixels(pixels: np.ndarray) -> np.ndarray:
    gradient = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    channel_count = gradient.shape[2:] or 1
    return cv2.inRange(gradient, np.zeros(channel_count), np.full(channel_count, 6.0))


def is_photograph(path: str) -> bool:
    """Return whether an image has too many colors, each in too small an area, to be a mask."""
    pixels = read_mask_pixels(path)
    is_flat = pixels[1:] == pixels[:-1]
    return is_flat.mean() < 0.6 and len(_count_colors(pixels)) > _MAX_EXACT_COLORS


def is_probability_map(path: str) -> bool:
    """Return whether an image is gray, with levels that are too high for class indices."""
    try:
        pixels, indexed = read_mask_pixels(path), read_palette_image(path)
    except FileError:  # Scoring reports this with the other unreadable files.
        return False
    has_class_palette = indexed is not None and not all(map(_is_gray, indexed[1].values()))
    return pixels.ndim == 2 and not has_class_palette and pixels.max() >= _MIN_GRAY_LEVEL


def _compute_color_statistics(path: str) -> _ColorStatistics:
    try:
        pixels, indexed = read_mask_pixels(path), read_palette_image(path)
    except FileError:  # Validation reports this with the record's other problems.
        return _ColorStatistics(set(), Counter(), False, {})
    seen, solid = set(_count_colors(pixels)), _count_colors(pixels, _find_uniform_pixels(pixels))
    if indexed is None:
        return _ColorStatistics(seen, solid, _is_lossy(path), {})
    indices, colors = indexed
    palette = {index: colors.get(index, BLACK) for index, _, _ in _count_colors(indices)}
    is_adaptive = set(colors.values()) <= {BLACK, *palette.values()}
    return _ColorStatistics(seen, solid, False, palette, is_adaptive)


def _is_lossy(path: str) -> bool:
    return path.lower().endswith(('.jpg', '.jpeg'))


def read_palette_image(path: str) -> tuple[np.ndarray, dict[int, Color]] | None:
    """Read the `(H, W)` indices and the palette of an image, if it has a palette."""
    header = read_header(path) if path.lower().endswith(('.png', '.bmp')) else None
    if header is None:
        return None
    with wrap_decode_errors(path), Image.open(path) as image:
        if image.mode != 'P':
            return None
        colors = np.reshape(image.getpalette() or [], (-1, 3)).tolist()
        indices = apply_exif_orientation(np.asarray(image), header.orientation)
    return indices, {index: (r, g, b) for index, (r, g, b) in enumerate(colors)}


def _is_gray(color: Color) -> bool:
    return len(set(color)) == 1


def _is_class_index(color: Color) -> bool:
    return _is_gray(color) and 0 < color[0] < _MIN_GRAY_LEVEL


def _cluster_colors(solid: Counter[Color]) -> list[Color]:
    """Return one color, rounded to multiples of 16, for each cluster except black."""
    centers = [BLACK]
    for color, _ in solid.most_common():
        if np.abs(np.subtract(centers, color)).max(1).min() >= _COLOR_TOLERANCE:
            red, green, blue = (min(round(value / 16) * 16, 255) for value in color)
            centers.append((red, green, blue))
    return centers[1:]


def _build_encoding(
    kind: Literal['binary', 'exact', 'nearest', 'palette'],
    colors: Collection[Color],
    names: ClassNames,
    ignored: Iterable[Color] = (),
) -> MaskEncoding:
    """Name each color by `names`, or else by its gray level or hex code."""
    is_gray = all(map(_is_gray, colors))
    values = {color: color[0] if is_gray else color for color in sorted(colors)}
    classes, indices = {}, {name: key for key, name in names.items() if isinstance(key, int)}
    for color, value in values.items():
        name = None if kind == 'palette' else names.get(color)
        identifier = f'class_{value}' if is_gray else '#{:02x}{:02x}{:02x}'.format(*color)
        name = name or names.get(value)
        if name is None and len(values) == 1 and len(set(names.values())) < 2:
            default = DEFAULT_CLASS if color == WHITE else DEFAULT_CLASS.with_identifier(identifier)
            name = next(iter(names.values()), default)
        classes[color] = name = name or identifier
        if isinstance(value, int) and (color != WHITE or len(values) > 1):
            indices.setdefault(name, value)
    return MaskEncoding(kind, classes, tuple(ignored), indices)


def _select_palette_encoding(
    statistics: Sequence[_ColorStatistics], names: ClassNames
) -> MaskEncoding | None:
    """Read palette images by index, unless an encoder chose the indices to compress colors."""
    entries = {entry for item in statistics for entry in item.palette.items()}
    palette, colors = dict(sorted(entries)), {color for _, color in entries}
    levels = set().union(*(item.seen for item in statistics if not item.palette))
    is_identity = all(color == (index,) * 3 for index, color in entries)
    is_grayscale = all(map(_is_gray, colors)) and (WHITE in colors or is_identity)
    has_other_background = BLACK in colors and (0, BLACK) not in entries
    is_adaptive = len(entries) > len(palette) and all(item.is_adaptive for item in statistics)
    has_other_colors = not all(map(_is_gray, levels)) or any(item.lossy for item in statistics)
    if is_grayscale or has_other_background or is_adaptive or has_other_colors:
        return None
    names = names | {index: names[color] for index, color in palette.items() if color in names}
    seen = (levels | {(index,) * 3 for index in palette}) - {BLACK}
    void = {(index,) * 3 for index, color in palette.items() if color == _VOC_VOID}
    ignored = seen & {WHITE, *void}
    encoding = _build_encoding('palette', seen - ignored, names, ignored)
    class_colors = {name: palette.get(key[0], key) for key, name in encoding.classes.items()}
    return dataclasses.replace(encoding, colors=class_colors)


def _has_noise(statistics: Sequence[_ColorStatistics], names: ClassNames) -> bool:
    """Return whether JPEG or soft edges added colors that are not classes."""
    seen = set().union(*(item.seen for item in statistics)) - {BLACK}
    edges_only = seen.difference(*(item.solid for item in statistics))
    edges_only -= {(key,) * 3 if isinstance(key, int) else key for key in names}
    has_soft_edges = any(
        _is_gray(color) and _MIN_GRAY_LEVEL <= color[0] < 255 for color in edges_only
    )
    is_mostly_edges = 2 * len(edges_only) >= len(seen)
    is_noisy = is_mostly_edges and (has_soft_edges or len(seen) > _MAX_EXACT_COLORS)
    return is_noisy or any(item.lossy for item in statistics)


def _select_encoding(statistics: Sequence[_ColorStatistics], names: ClassNames) -> MaskEncoding:
    if encoding := _select_palette_encoding(statistics, names):
        return encoding
    seen = set().union(*(item.seen for item in statistics)) - {BLACK}
    if not seen:
        return _build_encoding('exact', (), names)
    if _has_noise(statistics, names):
        colors = _cluster_colors(sum((item.solid for item in statistics), Counter()))
        if set(colors) <= {WHITE}:
            return _build_encoding('binary', [WHITE], names)
        return _build_encoding('nearest', colors, names)
    # Beside class indices, 255 is the conventional ignore index.
    has_ignore_index = any(
        WHITE in s.seen and any(map(_is_class_index, s.seen)) for s in statistics
    )
    has_one_name = len(set(names.values())) < 2
    if WHITE in seen and seen <= {(1, 1, 1), WHITE} and has_one_name and not has_ignore_index:
        return _build_encoding('binary', [WHITE], names)
    ignored = seen & ({_VOC_VOID, WHITE} if any(map(_is_class_index, seen)) else {_VOC_VOID})
    return _build_encoding('exact', seen - ignored, names, ignored)


def infer_encoding(paths: Sequence[str], names: ClassNames | None = None) -> MaskEncoding:
    """Infer the classes of a set of masks.

    A sample suffices to detect binary masks; any other set is read in full.
    """
    names = names or {}
    sample = paths[:: max(1, len(paths) // _INITIAL_SAMPLE_SIZE)]
    statistics = list(map_in_threads(_compute_color_statistics, sample))
    encoding = _select_encoding(statistics, names)
    is_conclusive = encoding.kind == 'binary' and any(WHITE in item.seen for item in statistics)
    if is_conclusive or len(statistics) == len(paths):
        return encoding
    return _select_encoding(list(map_in_threads(_compute_color_statistics, paths)), names)


def decode_mask(mask: MaskFile, class_to_index: Mapping[str, int]) -> np.ndarray:
    """Decode a mask file to `(H, W)` class indices."""
    encoding = mask.encoding
    indexed = read_palette_image(mask.path) if encoding.kind == 'palette' else None
    pixels = read_mask_pixels(mask.path) if indexed is None else indexed[0]
    indices = {color: class_to_index[name] for color, name in encoding.classes.items()}
    if encoding.kind == 'binary':
        brightest = pixels.max()
        noise_level = 16 if _is_lossy(mask.path) else 1
        if pixels.ndim == 3 or noise_level < brightest <= 128:
            cause = 'this mask is not white on black like the others. Use one encoding for all.'
            raise FileError(mask.path, cause)
        return (pixels > (0 if brightest == 1 else 128)) * np.uint8(indices[WHITE])
    indices |= {BLACK: 0} | dict.fromkeys(encoding.ignored, IGNORE_INDEX)
    if pixels.ndim == 2:
        codes, inverse = np.arange(256) * 0x010101, pixels
    else:
        codes, inverse = np.unique(_pack_colors(pixels), return_inverse=True)
    colors = np.array([_unpack_color(code) for code in codes.tolist()])
    nearest = np.square(colors[:, None] - np.array(list(indices))).sum(2).argmin(1)
    return np.array(list(indices.values()), np.uint8)[nearest][inverse].reshape(pixels.shape[:2])
