"""COCO JSON: boxes, polygons, and run-length masks, plain or compressed."""

from collections import defaultdict
from typing import Any

from mmseg_iboxcla.annotations import parsing
from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.groups import declare_group
from mmseg_iboxcla.annotations.splits import declare_split
from mmseg_iboxcla.structures.geometry import compute_polygon_bounds
from mmseg_iboxcla.structures.records import Box, Polygon, Record, RunLengthEncoding

_TRUE_VALUES = (1, '1')


def _is_coco(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get('images'), list)
        and 'annotations' in document
    )


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.json', _is_coco)


def read_records(builder: AnnotationBuilder) -> None:
    for file, document in builder.labels.iter_documents('.json', _is_coco):
        with builder.problems.catch_errors(file):
            _read_file(builder, file, document)


def _read_file(builder: AnnotationBuilder, file: str, document: dict) -> None:
    names = {
        _normalize_id(c['id']): parsing.parse_class_name(c['name']) for c in document['categories']
    }
    builder.declared_classes += names.values()
    boxes: dict[str, list[Box]] = defaultdict(list)
    ignored: dict[str, list[Box]] = defaultdict(list)
    for number, annotation in enumerate(document['annotations'], start=1):
        with builder.problems.catch_errors(file, context=f'annotation {number}'):
            category = _normalize_id(annotation['category_id'])
            if category not in names:
                raise ValueError(f'the class id {category} is not among the categories')
            image_id = _normalize_id(annotation['image_id'])
            target = ignored if _is_ignored(annotation) else boxes
            target[image_id].append(_parse_box(annotation, names[category]))
    image_ids: set[str] = set()
    for number, image in enumerate(document['images'], start=1):
        with builder.problems.catch_errors(file, context=f'image {number}'):
            if (image_id := _normalize_id(image['id'])) in image_ids:
                raise ValueError(f'two images have the id {image_id}')
            image_ids.add(image_id)
            size = parsing.parse_image_size(image.get('width'), image.get('height'))
            record = builder.add_listed_record(image['file_name'], file, size=size)
            record.boxes = tuple(boxes[image_id])
            record.ignored = tuple(ignored.get(image_id, ()))
            _read_split_and_groups(record, image, file)
    for image_id in sorted({*boxes, *ignored} - image_ids):
        builder.problems.add(file, f'no image has the id {image_id}. Export the file again.')


def _read_split_and_groups(record: Record, image: dict, file: str) -> None:
    """Read the extra keys of an image. Like all COCO ids, `video_id` is local to its file."""
    declare_split(record, image.get('split') or image.get('subset'))
    video = f'video {image["video_id"]} of {file}' if 'video_id' in image else image.get('video')
    declare_group(record, image.get('patient', image.get('patient_id')), video)
    record.has_declared_group &= not image.get('group_inferred')


def _normalize_id(value: Any) -> str:
    """Convert an id to a string, because exporters mix 1, 1.0 and "1"."""
    return str(value).removesuffix('.0')


def _is_ignored(annotation: dict) -> bool:
    if annotation.get('ignore') in _TRUE_VALUES:
        return True
    if annotation.get('iscrowd') not in _TRUE_VALUES:
        return False
    # CVAT, which writes `occluded`, sets `iscrowd` on every object that is drawn as a mask.
    is_rle = isinstance(annotation.get('segmentation'), dict)
    return not (is_rle and 'occluded' in (annotation.get('attributes') or ()))


def _parse_box(annotation: dict, label: str) -> Box:
    raw_segmentation = annotation.get('segmentation')
    parsed: tuple[Polygon, ...] | RunLengthEncoding | None = None
    if isinstance(raw_segmentation, dict):
        height, width = map(int, parsing.parse_floats(raw_segmentation['size'], 2))
        counts = raw_segmentation['counts']
        if not isinstance(counts, str):
            counts = tuple(map(int, parsing.parse_floats(counts)))
        parsed = RunLengthEncoding(counts, 'F', (0, 0, width, height))
    elif raw_segmentation:
        parts = raw_segmentation if isinstance(raw_segmentation[0], list) else [raw_segmentation]
        parsed = tuple(parsing.parse_polygon(part) for part in parts if len(part) > 4) or None
        if parsed and not annotation.get('bbox'):
            return Box(*compute_polygon_bounds(sum(parsed, ())), label, segmentation=parsed)
    x, y, w, h = parsing.parse_floats(annotation['bbox'], 4)
    attributes = annotation.get('attributes')
    if isinstance(attributes, dict) and attributes.get('rotation') and not parsed:
        return parsing.parse_rotated_box((x, y, x + w, y + h), label, attributes['rotation'])
    return Box(x, y, x + w, y + h, label, segmentation=parsed)
