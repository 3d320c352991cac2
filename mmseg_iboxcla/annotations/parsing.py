"""Parse the numbers, class names and shapes of label files."""

import math
import re
import unicodedata
from typing import Any

from mmseg_iboxcla.structures.geometry import (
    build_rectangle_polygon,
    compute_polygon_bounds,
    rotate_polygon,
)
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Box, Polygon

_BACKGROUND_PATTERN = re.compile(
    r'_*background_*|bg|none|empty|normal|negatives?|non?[ _-]?(?:polyp|finding)s?', re.I
)
_MISSING_VALUES = frozenset({'n/a', '#n/a', 'na', '<na>', 'nan', 'null', '-', '?'})


def parse_float(value: Any) -> float:
    """Parse a finite number from a JSON value or a string."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f'{value!r} is not a finite number')


def parse_floats(values: Any, count: int | None = None) -> tuple[float, ...]:
    if count is not None and len(values) != count:
        raise ValueError(f'expected {count} numbers, found {len(values)}')
    return tuple(map(parse_float, values))


def parse_image_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Parse `(width, height)`. Return `None` if either is 0 or missing, which means unknown."""
    size = round(parse_float(width or 0)), round(parse_float(height or 0))
    return size if all(size) else None


def parse_class_name(value: Any) -> str:
    if value is DEFAULT_CLASS:
        return value
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError('the class name is missing')
    return ' '.join(unicodedata.normalize('NFKC', str(value)).split()).rstrip('.\0')


def parse_polygon(values: Any) -> Polygon:
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f'a polygon needs three or more x, y pairs, not {len(values)} numbers')
    return parse_floats(values)


def parse_corner_box(corners: Any, label: Any = DEFAULT_CLASS) -> Box:
    x1, y1, x2, y2 = parse_floats(corners, 4)
    return Box(x1, y1, x2, y2, parse_class_name(label))


def parse_rotated_box(
    corners: Any, label: Any, degrees: Any, center: tuple[float, float] | None = None
) -> Box:
    """Return the bounds of a box that is rotated clockwise about `center` or its own center."""
    box = parse_corner_box(corners, label)
    if not (degrees and parse_float(degrees)):
        return box
    polygon = rotate_polygon(build_rectangle_polygon(*box[:4]), parse_float(degrees), center)
    return Box(*compute_polygon_bounds(polygon), box.label)


def parse_polygon_box(values: Any, label: str) -> Box:
    polygon = parse_polygon(values)
    return Box(*compute_polygon_bounds(polygon), label, segmentation=(polygon,))


def is_missing(cell: str) -> bool:
    """Return whether a table cell is a marker for a missing value, such as `N/A`."""
    return cell.lower() in _MISSING_VALUES


def is_background(name: str) -> bool:
    """Return whether a tag or stroke label denotes the background."""
    return bool(_BACKGROUND_PATTERN.fullmatch(name))
