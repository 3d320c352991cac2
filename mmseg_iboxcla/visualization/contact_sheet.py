"""Draw a grid of a dataset's images with their labels."""

from contextlib import suppress

import numpy as np

from mmseg_iboxcla.annotations.classes import build_class_to_index, build_palette
from mmseg_iboxcla.annotations.labels import get_boxes, load_mask
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.images import read_header, read_image
from mmseg_iboxcla.structures.records import Annotations
from mmseg_iboxcla.visualization.drawing import draw_boxes, draw_overlay, make_grid, make_tile

_COLUMNS, _ROWS = 6, 4


def draw_contact_sheet(annotations: Annotations) -> np.ndarray | None:
    """Draw evenly sampled records, skipping unreadable ones. Return `None` if none is readable."""
    class_to_index = build_class_to_index(annotations, annotations.classes)
    palette = build_palette(annotations.classes, [annotations])
    records, tiles = annotations.records, []
    for record in records[:: len(records) // (_COLUMNS * _ROWS) or 1][: _COLUMNS * _ROWS]:
        with suppress(FileError):
            image, header = read_image(record.image), read_header(record.image)
            mask = load_mask(record, header, class_to_index) if record.has_mask else None
            image = image if mask is None else draw_overlay(image, mask, palette)
            image = draw_boxes(image, *get_boxes(record, header, class_to_index, mask), palette)
            tiles.append(make_tile(image, ', '.join(record.tags or [record.name])))
    return make_grid(tiles, _COLUMNS) if tiles else None
