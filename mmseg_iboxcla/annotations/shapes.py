"""Turn the shapes that an annotation tool drew on one image into a record's labels."""

import re
from collections.abc import Iterable

import numpy as np

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.labels import rasterize_box
from mmseg_iboxcla.annotations.parsing import is_background
from mmseg_iboxcla.annotations.rle import build_run_lengths
from mmseg_iboxcla.fileio.images import read_header
from mmseg_iboxcla.structures.records import IGNORE_LABEL, Box, Polygon, Record, Stroke

Shape = Box | Stroke | str
"""A string is an image-level tag."""

_BACKGROUND_REGION = re.compile(r'_*background_*', re.IGNORECASE)


def build_stroke(points: Polygon, label: str) -> Stroke:
    return Stroke(points, None if is_background(label) else label)


def assign_shapes(builder: AnnotationBuilder, record: Record, shapes: Iterable[Shape]) -> None:
    """Assign the strongest kind of label among `shapes`, which are in drawing order."""
    regions: list[Box] = []
    strokes: list[Stroke] = []
    tags: list[str] = []
    for shape in shapes:
        if isinstance(shape, str):
            tags += [] if is_background(shape) else [shape]
        elif isinstance(shape, Stroke):
            strokes += [] if shape.label == IGNORE_LABEL else [shape]
        elif shape.label == IGNORE_LABEL:
            regions = [*_subtract_region(regions, shape, record), shape]
        elif _BACKGROUND_REGION.fullmatch(shape.label):
            regions = _subtract_region(regions, shape, record)
        else:
            regions.append(shape)
    record.ignored = tuple(box for box in regions if box.label == IGNORE_LABEL)
    record.boxes = tuple(box for box in regions if box.label != IGNORE_LABEL)
    record.tags = tuple(dict.fromkeys(tags)) or None
    if strokes and not record.boxes:
        record.boxes, record.strokes = None, tuple(strokes)
    for _ in strokes if record.boxes else ():
        builder.problems.count_skipped(record.source, 'lines and points beside boxes')


def report_missing_background_strokes(builder: AnnotationBuilder) -> None:
    strokes = [stroke for record in builder.records.values() for stroke in record.strokes or ()]
    if strokes and all(stroke.label for stroke in strokes):
        cause = 'no line or point is labelled `background`, so no background pixel is supervised.'
        builder.problems.add('', cause, fatal=False)


def _subtract_region(boxes: list[Box], region: Box, record: Record) -> list[Box]:
    """Erase `region` from the segmentations of the `boxes` that were drawn before it."""

    def subtract(box: Box) -> Box:
        if not box.segmentation and box.label != IGNORE_LABEL:
            return box
        mask = np.zeros((record.size or read_header(record.image).size)[::-1], np.uint8)
        rasterize_box(mask, box, record, 1)
        area = np.count_nonzero(mask)
        rasterize_box(mask, region, record, 0)
        is_changed = np.count_nonzero(mask) < area
        return box._replace(segmentation=build_run_lengths(mask)) if is_changed else box

    return list(map(subtract, boxes))
