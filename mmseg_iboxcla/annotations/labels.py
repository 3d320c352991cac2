"""Load a record's labels as arrays, validated against its image."""

from collections.abc import Mapping

import numpy as np

from mmseg_iboxcla.annotations.rle import decode_rle
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.images import ImageHeader, apply_exif_orientation
from mmseg_iboxcla.fileio.masks import decode_mask
from mmseg_iboxcla.structures import geometry
from mmseg_iboxcla.structures.records import IGNORE_INDEX, Box, Record, RunLengthEncoding


def resolve_label_orientation(
    record: Record, header: ImageHeader, size: tuple[int, int] | None, source: str
) -> tuple[tuple[int, int], int]:
    """Return the image size that the labels refer to, and the EXIF orientation to apply to them.

    Labels describe the upright image, unless their size shows that the tool ignored the tag.
    """
    if size in (None, header.size):
        return header.size, 1
    if size == header.stored_size:
        return header.stored_size, header.orientation
    raise FileError(
        source,
        'the label is for {}x{} pixels, but {} is {}x{}. '.format(*size, record.image, *header.size)
        + 'Use the image that was labelled, or export the labels again.',
    )


def clip_box(box: Box, record: Record, size: tuple[int, int]) -> tuple[float, float, float, float]:
    """Return the box in pixels, with sorted corners, clipped to an image of `size`."""
    width, height = size
    scale_x, scale_y = size if record.relative else (1, 1)
    x1, x2 = sorted((box.x1 * scale_x, box.x2 * scale_x))
    y1, y2 = sorted((box.y1 * scale_y, box.y2 * scale_y))
    if x1 >= width or y1 >= height or min(x2, y2) < 0 or x1 < x2 == 0 or y1 < y2 == 0:
        raise FileError(
            record.source,
            f'the box {x1:g} {y1:g} {x2:g} {y2:g} lies outside {record.image}, which is '
            f'{width}x{height}. Correct or delete the box.',
            box.line,
        )
    return max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)


def load_boxes(
    record: Record, header: ImageHeader, class_to_index: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the annotated `(N, 4)` boxes on the upright image, and their `(N,)` class indices."""
    size, orientation = resolve_label_orientation(record, header, record.size, record.source)
    objects = record.boxes or ()
    boxes = np.array([clip_box(box, record, size) for box in objects], np.float32).reshape(-1, 4)
    if orientation in (5, 6, 7, 8):
        boxes = boxes[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        boxes[:, [0, 2]] = header.size[0] - boxes[:, [2, 0]]
    if orientation in (7, 8):
        boxes[:, [1, 3]] = header.size[1] - boxes[:, [3, 1]]
    return boxes, np.array([class_to_index[box.label] for box in objects], np.int64)


def load_mask(record: Record, header: ImageHeader, class_to_index: Mapping[str, int]) -> np.ndarray:
    """Return the `(H, W)` class indices on the upright image. Requires `record.has_mask`."""
    if record.mask is not None:
        mask = decode_mask(record.mask, class_to_index)
        size = mask.shape[1], mask.shape[0]
        _, orientation = resolve_label_orientation(record, header, size, record.mask.path)
        return apply_exif_orientation(mask, orientation)
    size, orientation = resolve_label_orientation(record, header, record.size, record.source)
    mask = np.full(size[::-1], 0 if record.strokes is None else IGNORE_INDEX, np.uint8)
    for points, label in record.strokes or ():
        clip_box(Box(*geometry.compute_polygon_bounds(points)), record, size)
        class_index = class_to_index[label] if label else 0
        geometry.rasterize_stroke(mask, np.reshape(points, (-1, 2)), class_index, size)
    for box in record.ignored:
        rasterize_box(mask, box, record, IGNORE_INDEX)
    for box in record.boxes or ():
        rasterize_box(mask, box, record, class_to_index[box.label])
    return apply_exif_orientation(mask, orientation)


def rasterize_box(mask: np.ndarray, box: Box, record: Record, value: int) -> None:
    """Set the pixels of the box's segmentation, or else of the whole box, to `value`."""
    size = mask.shape[1], mask.shape[0]
    clip_box(box, record, size)
    if isinstance(box.segmentation, RunLengthEncoding):
        try:
            decode_rle(mask, box.segmentation, value)
        except ValueError as error:
            cause = f'a mask of {record.image} is corrupt: {error}. Export the labels again.'
            raise FileError(record.source, cause, box.line) from error
        return
    for polygon in box.segmentation or (geometry.build_rectangle_polygon(*box[:4]),):
        points = np.reshape(polygon, (-1, 2)) * (size if record.relative else 1)
        geometry.rasterize_polygon(mask, points, value)


def get_boxes(
    record: Record,
    header: ImageHeader,
    class_to_index: Mapping[str, int],
    mask: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the annotated boxes, or else those of the mask. `mask` avoids decoding it again."""
    if record.boxes is not None or not record.has_mask:
        return load_boxes(record, header, class_to_index)
    return geometry.extract_boxes(
        load_mask(record, header, class_to_index) if mask is None else mask
    )
