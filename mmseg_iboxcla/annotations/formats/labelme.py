"""LabelMe: a JSON file of shapes for each image."""

import base64
import math
from typing import Any

import cv2
import numpy as np

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import (
    parse_class_name,
    parse_floats,
    parse_image_size,
    parse_polygon_box,
)
from mmseg_iboxcla.annotations.rle import build_run_lengths
from mmseg_iboxcla.annotations.shapes import Shape, assign_shapes, build_stroke
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.structures.geometry import build_ellipse_polygon, compute_polygon_bounds
from mmseg_iboxcla.structures.records import Box, Record


def _is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and 'shapes' in document


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.json', _is_labelme)


def read_records(builder: AnnotationBuilder) -> None:
    for file, document in builder.labels.iter_documents('.json', _is_labelme):
        with builder.problems.catch_errors(file):
            record = _add_record(builder, file, document)
            record.size = parse_image_size(document.get('imageWidth'), document.get('imageHeight'))
            flags = document.get('flags') or {}
            shapes: list[Shape] = [parse_class_name(name) for name in flags if flags[name]]
            for number, shape in enumerate(document['shapes'], start=1):
                with builder.problems.catch_errors(file, context=f'shape {number}'):
                    shapes.append(_parse_shape(shape))
            assign_shapes(builder, record, shapes)


def _add_record(builder: AnnotationBuilder, file: str, document: dict) -> Record:
    try:
        return builder.add_sidecar_record(file, document.get('imagePath'))
    except FileError as error:
        if not document.get('imageData') or builder.images.find_by_stem(file):
            raise
        cause = 'its image exists only as `imageData`. Save the image beside this file.'
        raise FileError(error.problem.file, cause) from error


def _parse_shape(shape: dict) -> Shape:
    shape_type = (shape.get('shape_type') or 'polygon').strip().lower()
    label = parse_class_name(shape['label'])
    points = tuple(value for point in shape['points'] for value in parse_floats(point, 2))
    if shape_type in ('rectangle', 'oriented_rectangle', 'rotation') and len(points) in (4, 8):
        return Box(*compute_polygon_bounds(points), label)
    if shape_type == 'polygon':
        return parse_polygon_box(points, label)
    if shape_type == 'circle' and len(points) == 4:
        radius = math.dist(points[:2], points[2:])
        return parse_polygon_box(build_ellipse_polygon(points[0], points[1], radius, radius), label)
    if shape_type == 'mask' and len(points) == 4:
        png = np.frombuffer(base64.b64decode(shape['mask']), np.uint8)
        if not png.size or (pixels := cv2.imdecode(png, cv2.IMREAD_GRAYSCALE)) is None:
            raise ValueError('its `mask` is not a PNG image')
        run_lengths = build_run_lengths(pixels > 0, int(points[0]), int(points[1]))
        return Box(*run_lengths.window, label, segmentation=run_lengths)
    if shape_type in ('point', 'line', 'linestrip') and points:
        return build_stroke(points, label)
    raise ValueError(f'a {shape_type} of {len(points) // 2} points cannot be used: redraw it')
