"""Convert between masks, polygons and boxes, in the coordinate convention of `records`."""

import cv2
import numpy as np

from mmseg_iboxcla.structures.records import IGNORE_INDEX, Polygon, RunLengthEncoding

MIN_AREA = 20
"""Minimum component area in pixels. Smaller components are annotation or JPEG artifacts."""


def find_connected_components(
    binary: np.ndarray, min_area: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the id map, the ids and the boxes of a binary mask's 8-connected components."""
    _, id_map, stats, _ = cv2.connectedComponentsWithStats(binary.view(np.uint8), connectivity=8)
    ids = np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_area) + 1
    boxes: np.ndarray = stats[ids, :4]
    boxes[:, 2:] += boxes[:, :2]
    return id_map, ids, boxes


def get_class_indices(mask: np.ndarray) -> list[int]:
    """Return the foreground class indices in an 8-bit mask."""
    counts = cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()
    return (np.flatnonzero(counts[1:IGNORE_INDEX]) + 1).tolist()


def extract_boxes(mask: np.ndarray, min_area: int = MIN_AREA) -> tuple[np.ndarray, np.ndarray]:
    """Return the `(N, 4)` boxes and `(N,)` class indices of a mask's connected components.

    Components below `min_area` are dropped unless no other remains, so that an image with a tiny
    object does not become a negative sample.
    """
    rows = [
        (*box, index)
        for index in get_class_indices(mask)
        for box in find_connected_components(mask == index, min_area)[2].tolist()
    ]
    if not rows and min_area > 1:
        return extract_boxes(mask, min_area=1)
    table = np.array(rows, np.int64).reshape(-1, 5)
    return table[:, :4].astype(np.float32), table[:, 4]


def round_boxes(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Round boxes to integer coordinates in an `(H, W)` image, with a minimum size of 1 pixel."""
    size = np.array([shape[1], shape[0]])
    start = np.clip(np.floor(boxes[:, :2] + 0.5), 0, size - 1)
    stop = np.clip(np.floor(boxes[:, 2:] + 0.5), start + 1, size)
    return np.hstack([start, stop]).astype(int)


def fill_boxes(
    boxes: np.ndarray, labels: np.ndarray, class_count: int, shape: tuple[int, ...]
) -> np.ndarray:
    """Build the paper's box-filled mask `b` for each foreground class, `(class_count, H, W)`."""
    filled = np.zeros((class_count, *shape[:2]), bool)
    for (x1, y1, x2, y2), label in zip(round_boxes(boxes, shape), labels, strict=True):
        filled[label - 1, y1:y2, x1:x2] = True
    return filled


def compute_polygon_bounds(polygon: Polygon) -> tuple[float, float, float, float]:
    xs, ys = polygon[0::2], polygon[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def build_ellipse_polygon(x: float, y: float, radius_x: float, radius_y: float) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)])
    return tuple(points.ravel().tolist())


def build_rectangle_polygon(x1: float, y1: float, x2: float, y2: float) -> Polygon:
    return x1, y1, x2, y1, x2, y2, x1, y2


def rotate_polygon(polygon: Polygon, degrees: float, center: Polygon | None = None) -> Polygon:
    """Rotate clockwise in image coordinates, about `center` or else the mean of the points."""
    if not degrees:
        return polygon
    points = np.reshape(polygon, (-1, 2))
    matrix = cv2.getRotationMatrix2D(center or points.mean(0).tolist(), -degrees, 1)
    return tuple((points @ matrix[:, :2].T + matrix[:, 2]).round(6).ravel().tolist())


def get_quadrilateral(segmentation: tuple[Polygon, ...] | RunLengthEncoding) -> Polygon | None:
    """Return the four corners of a segmentation that is one quadrilateral, closed or open."""
    if isinstance(segmentation, RunLengthEncoding) or len(segmentation) > 1:
        return None
    polygon = segmentation[0]
    return polygon[:8] if len(polygon) >= 8 and polygon[8:] in ((), polygon[:2]) else None


def is_rectangle(corners: Polygon, relative: bool = False) -> bool:
    """Return whether four corners form a rectangle at any angle, to 1% of its diagonal.

    `relative` coordinates scale the two axes differently, so any parallelogram qualifies.
    """
    a, b, c, d = map(complex, corners[0::2], corners[1::2])
    tolerance = abs(a - c) / 100
    has_equal_diagonals = abs(abs(a - c) - abs(b - d)) <= tolerance
    return abs(a + c - b - d) <= tolerance and (relative or has_equal_diagonals)


def rasterize_polygon(mask: np.ndarray, points: np.ndarray, value: int) -> None:
    """Set the pixels whose centers lie inside the `(N, 2)` polygon, by the even-odd rule.

    OpenCV and Pillow also draw the boundary, which would exceed the polygon's box by a pixel.
    """
    height, width = mask.shape
    top, bottom = np.clip([np.floor(points[:, 1].min()), np.ceil(points[:, 1].max())], 0, height)
    centers = np.arange(top, bottom)[:, None] + 0.5
    (x0, y0), (x1, y1) = points.T, np.roll(points, -1, axis=0).T
    row, edge = np.nonzero((y0 <= centers) != (y1 <= centers))
    crossing = x0[edge] + (centers[row, 0] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((len(centers), width + 1), np.uint8)
    np.add.at(crossings, (row, np.ceil(crossing - 0.5).clip(0, width).astype(int)), 1)
    inside = crossings.cumsum(1, dtype=np.uint8)[:, :-1] % 2 == 1
    mask[int(top) : int(bottom)][inside] = value


def rasterize_stroke(
    mask: np.ndarray, points: np.ndarray, value: int, shape: tuple[int, ...]
) -> None:
    """Draw a polyline through `(N, 2)` points, with a width proportional to `shape`."""
    width = max(1, round(np.hypot(shape[0], shape[1]) / (100 if len(points) > 1 else 50)))
    pixels = np.floor(np.vstack([points, points[-1:]])).astype(np.int32)
    cv2.polylines(mask, [pixels], False, value, width)
