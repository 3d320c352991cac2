"""CVAT's XML, for images and for video tracks."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from xml.etree.ElementTree import Element

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import (
    parse_class_name,
    parse_float,
    parse_floats,
    parse_image_size,
    parse_polygon_box,
    parse_rotated_box,
)
from mmseg_iboxcla.annotations.shapes import Shape, assign_shapes, build_stroke
from mmseg_iboxcla.annotations.splits import declare_split
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.structures import geometry
from mmseg_iboxcla.structures.records import Box, Record, RunLengthEncoding

_FRAME_NAME = re.compile(r'frame_(\d+)\.\w+$')
_VIDEO_NAME = re.compile(r'\.(?:mp4|m4v|mov|avi|mkv|webm|mpe?g|wmv)$', re.IGNORECASE)


def _is_cvat(root: Element) -> bool:
    return root.tag == 'annotations'


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.xml', _is_cvat)


def read_records(builder: AnnotationBuilder) -> None:
    for file, root in builder.labels.iter_documents('.xml', _is_cvat):
        names = root.findall('meta//label/name')
        builder.declared_classes += [(name.text or '').strip() for name in names]
        for image in root.findall('image'):
            with builder.problems.catch_errors(file, context=image.get('name', 'an image')):
                record = builder.add_listed_record(
                    image.attrib['name'], file, image.get('subset', '')
                )
                declare_split(record, image.get('subset') or root.findtext('meta/*/subset'))
                record.size = parse_image_size(image.get('width'), image.get('height'))
                _read_shapes(builder, record, ((shape, shape.get('label')) for shape in image))
        if root.find('track') is not None:
            with builder.problems.catch_errors(file):
                _read_tracks(builder, file, root)


def _read_tracks(builder: AnnotationBuilder, file: str, root: Element) -> None:
    """Read frames named `frame_000000` and so on. A frame without a track is a negative sample.

    Frames that `frame_filter` skips, and those between a track's key frames, are unlabeled.
    """
    if len({track.get('task_id') for track in root.findall('track')}) > 1:
        cause = 'it has the tracks of several tasks. Export the project as "CVAT for images".'
        raise FileError(builder.labels.directory.get_path(file), cause)
    available = _find_frames(builder, file)
    max_frame = max(available)
    start_frame = int(root.findtext('meta//start_frame') or 0)
    stop_frame = int(root.findtext('meta//stop_frame') or max_frame)
    step = re.search(r'step=(\d+)', root.findtext('meta//frame_filter') or '')
    annotated = range(start_frame, stop_frame + 1, int(step[1]) if step else 1)
    shapes, incomplete = defaultdict(list), set[int]()
    for track in root.findall('track'):
        by_frame = {int(shape.attrib['frame']): shape for shape in track if 'frame' in shape.attrib}
        frames = sorted(by_frame)
        for frame, next_frame in zip_longest(frames, frames[1:], fillvalue=stop_frame + 1):
            if by_frame[frame].get('outside') != '1':
                shapes[frame].append((by_frame[frame], track.get('label')))
                incomplete.update(range(frame + 1, min(next_frame, max_frame + 1)))
    size = parse_image_size(*(root.findtext(f'.//original_size/{k}') for k in ('width', 'height')))
    subset = root.findall('track')[0].get('subset', '')
    labeled = {frame for frame in available if frame in annotated} | shapes.keys()
    for frame in sorted(labeled - incomplete):
        with builder.problems.catch_errors(file, context=f'frame {frame}'):
            record = builder.add_listed_record(f'frame_{frame:06d}', file, size=size, video=file)
            declare_split(record, subset or root.findtext('meta/*/subset'))
            _read_shapes(builder, record, shapes[frame])


def _find_frames(builder: AnnotationBuilder, file: str) -> set[int]:
    """Return the indices of the frames that exist as images for `file`."""
    names = {
        match[0]: match for match in map(_FRAME_NAME.search, builder.images.index.files) if match
    }
    frames = {int(m[1]) for name, m in names.items() if builder.images.index.find(name, file)}
    if not frames:
        videos = filter(_VIDEO_NAME.search, builder.images.directory.iter_files())
        raise FileError(
            builder.labels.directory.get_path(file),
            f'its tracks need the frames of {next(videos, "the video")} as images. Export them '
            'with "Save images", or extract them as frame_000000.png, frame_000001.png, ...',
        )
    return frames


def _read_shapes(
    builder: AnnotationBuilder, record: Record, shapes: Iterable[tuple[Element, str | None]]
) -> None:
    ordered = sorted(shapes, key=lambda item: parse_float(item[0].get('z_order', 0)))
    assign_shapes(builder, record, [item for pair in ordered for item in _parse_shapes(*pair)])


def _parse_shapes(shape: Element, name: str | None) -> list[Shape]:
    label = parse_class_name(name)
    if shape.tag == 'tag':
        return [label]
    if shape.tag not in ('polyline', 'points'):
        return [_parse_box(shape, label)]
    points = [parse_floats(point.split(','), 2) for point in shape.attrib['points'].split(';')]
    lines = points if shape.tag == 'points' else [sum(points, ())]
    return [build_stroke(line, label) for line in lines]


def _parse_box(shape: Element, label: str) -> Box:
    def parse_attributes(*names: str) -> tuple[float, ...]:
        return parse_floats([shape.attrib[name] for name in names])

    degrees = parse_float(shape.get('rotation', 0))
    if shape.tag == 'box':
        return parse_rotated_box(parse_attributes('xtl', 'ytl', 'xbr', 'ybr'), label, degrees)
    if shape.tag == 'polygon':
        return parse_polygon_box(re.split('[,;]', shape.attrib['points']), label)
    if shape.tag == 'ellipse':
        ellipse = geometry.build_ellipse_polygon(*parse_attributes('cx', 'cy', 'rx', 'ry'))
        return parse_polygon_box(geometry.rotate_polygon(ellipse, degrees), label)
    if shape.tag == 'mask':
        x, y, width, height = map(int, parse_attributes('left', 'top', 'width', 'height'))
        window = x, y, x + width, y + height
        counts = tuple(map(int, shape.attrib['rle'].split(',')))
        return Box(*window, label, segmentation=RunLengthEncoding(counts, 'C', window))
    raise ValueError(f'a {shape.tag} is not a box, polygon, ellipse, mask, line or point')
