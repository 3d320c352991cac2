"""Label Studio's JSON export: a list of tasks, with coordinates in percent of the image size."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np

from mmseg_iboxcla.annotations import parsing
from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.rle import build_run_lengths
from mmseg_iboxcla.annotations.shapes import Shape, assign_shapes, build_stroke
from mmseg_iboxcla.fileio.directory_listing import get_suffix
from mmseg_iboxcla.fileio.images import IMAGE_SUFFIXES, MAX_PIXELS
from mmseg_iboxcla.structures import geometry
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Box

_UPLOAD_PATH = re.compile(r'.*/upload/(?:\d+/)?(?P<stored>(?:[0-9a-f]{8}-)?(?P<original>.+))')


def _is_label_studio(document: Any) -> bool:
    task = document[0] if isinstance(document, list) and document else None
    return isinstance(task, dict) and {'data', 'annotations'} <= task.keys()


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.json', _is_label_studio)


def read_records(builder: AnnotationBuilder) -> None:
    for file, tasks in builder.labels.iter_documents('.json', _is_label_studio):
        for number, task in enumerate(tasks, start=1):
            with builder.problems.catch_errors(file, context=f'task {number}'):
                _read_task(builder, file, task)


def _read_task(builder: AnnotationBuilder, file: str, task: dict) -> None:
    annotations = [item for item in task['annotations'] if not item.get('was_cancelled')]
    if not annotations:
        return builder.problems.count_skipped(file, 'tasks without a submitted annotation')
    *others, annotation = sorted(
        annotations, key=lambda item: (bool(item.get('ground_truth')), item.get('updated_at') or '')
    )
    for _ in others:
        builder.problems.count_skipped(file, 'annotations besides the ground truth or the latest')
    record = builder.add_listed_record(_find_reference(builder, file, task['data']), file)
    shapes: list[Shape] = []
    regions: dict[object, dict] = defaultdict(dict)
    for index, result in enumerate(annotation['result']):
        if 'original_width' in result:
            # A region and its labels can be separate results with one id.
            regions[result.get('id', index)] |= result['value']
            sides = result['original_width'], result['original_height']
            record.size = parsing.parse_image_size(*sides)
        elif result['type'] == 'choices':
            shapes += map(parsing.parse_class_name, result['value']['choices'])
        elif 'x' in result.get('value', ()) or 'points' in result.get('value', ()):
            raise KeyError('original_width')
        else:
            builder.problems.count_skipped(file, f'results of type {result["type"]}')
    shapes += (_parse_region(value, *record.size or (0, 0)) for value in regions.values())
    assign_shapes(builder, record, shapes)


def _find_reference(builder: AnnotationBuilder, file: str, data: dict) -> str:
    """Return the image's path. An upload gains a random prefix, and `_` in place of spaces."""
    urls = (urlsplit(value) for value in data.values() if isinstance(value, str))
    paths = [
        '/' + parse_qs(url.query)['d'][0] if url.query[:2] == 'd=' else url.path for url in urls
    ]
    paths = [path for path in paths if get_suffix(path) in IMAGE_SUFFIXES]
    if len(paths) != 1:
        raise ValueError(f'`data` must name one image, got {len(paths)}')
    if not (upload := _UPLOAD_PATH.fullmatch(paths[0])):
        return paths[0]
    names = upload['stored'], upload['original'], upload['original'].replace('_', ' ')
    return next((name for name in names if builder.images.index.find(name, file)), names[1])


def _parse_region(value: dict, width: int, height: int) -> Shape:
    def parse_pixels(*percentages: Any) -> tuple[float, ...]:
        pairs = np.reshape(parsing.parse_floats(percentages), (-1, 2))
        return tuple((pairs * (width, height) / 100).round(6).ravel().tolist())

    names = [name for key in value if key.endswith('labels') for name in value[key]]
    if len(names := list(dict.fromkeys(names)) or value.get('choices', [])) > 1:
        raise ValueError(f'a region must have one label, got {names}')
    label = parsing.parse_class_name(names[0]) if names else DEFAULT_CLASS
    degrees = parsing.parse_float(value.get('rotation') or 0)
    if 'rle' in value:
        mask = _decode_brush(bytes(value['rle']), width, height)
        left, top, columns, rows = cv2.boundingRect(mask.view(np.uint8))
        bounds = left, top, left + columns, top + rows
        return Box(*bounds, label, segmentation=build_run_lengths(mask))
    if 'points' in value:
        points = parse_pixels(*(number for point in value['points'] for number in point))
        return parsing.parse_polygon_box(points, label)
    x, y = parse_pixels(value['x'], value['y'])
    if 'radiusX' in value:
        radii = parse_pixels(value['radiusX'], value['radiusY'])
        ellipse = geometry.build_ellipse_polygon(x, y, *radii)
        return parsing.parse_polygon_box(geometry.rotate_polygon(ellipse, degrees), label)
    if 'height' not in value:  # A key point has only a `width`.
        return build_stroke((x, y), label)
    w, h = parse_pixels(value['width'], value['height'])
    return parsing.parse_rotated_box((x, y, x + w, y + h), label, degrees, center=(x, y))


def _decode_brush(data: bytes, width: int, height: int) -> np.ndarray:
    """Decode the bit-packed runs of RGBA values that the brush stores, to an `(H, W)` mask."""
    bits, position = f'{int.from_bytes(data):0{8 * len(data)}b}', 0

    def read_bits(count: int) -> int:
        nonlocal position
        if (position := position + count) > len(bits):
            raise ValueError('the brush `rle` is truncated')
        return int(bits[position - count : position], 2)

    value_count, value_bits = read_bits(32), read_bits(5) + 1
    length_bits = [read_bits(4) + 1 for _ in range(4)]
    if value_count != 4 * width * height or width * height > MAX_PIXELS:
        raise ValueError(f'the brush `rle` must cover {width}x{height} pixels')
    values = bytearray()
    while len(values) < value_count:
        is_run, length = read_bits(1), read_bits(length_bits[read_bits(2)]) + 1
        if is_run:
            values += bytes([read_bits(value_bits)]) * length
        else:
            values += bytes(read_bits(value_bits) for _ in range(length))
    alpha = np.frombuffer(values, np.uint8)[3:value_count:4].reshape(height, width)
    return alpha > alpha.max() // 2  # Strokes have soft edges, and may be translucent.
