"""Write COCO JSON."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mmseg_iboxcla.annotations.classes import build_class_to_index
from mmseg_iboxcla.annotations.labels import load_boxes, load_mask
from mmseg_iboxcla.annotations.rle import encode_rle
from mmseg_iboxcla.fileio.atomic_write import write_atomically
from mmseg_iboxcla.fileio.images import ImageHeader, read_header
from mmseg_iboxcla.structures.geometry import extract_boxes, find_connected_components, round_boxes
from mmseg_iboxcla.structures.records import (
    DEFAULT_CLASS,
    IGNORE_INDEX,
    IGNORE_LABEL,
    Annotations,
    Record,
    RunLengthEncoding,
)
from mmseg_iboxcla.utils.concurrency import map_in_threads

_CONVERT_DESCRIPTION = 'Converted by mmseg_iboxcla'
COCO_SIGNATURE = f'{{"info": {{"description": "{_CONVERT_DESCRIPTION}"'.encode()
"""The start of a file from `convert_to_coco`."""


def build_box_entry(box: Sequence[float], label: int) -> dict:
    x1, y1, x2, y2 = (round(float(value), 3) for value in box)
    width, height = round(x2 - x1, 3), round(y2 - y1, 3)
    return dict(category_id=int(label), bbox=[x1, y1, width, height], area=width * height)


def build_mask_entry(
    box: np.ndarray, label: int, box_mask: np.ndarray, shape: tuple[int, ...]
) -> dict:
    """Build an annotation from `box_mask`, the boolean crop of `box` in an image of `shape`."""
    x1, y1, x2, y2 = round_boxes(box[None], shape)[0]
    binary = np.zeros(shape, np.uint8, order='F')
    binary[y1:y2, x1:x2] = box_mask
    entry = build_box_entry(box.tolist(), label)
    return entry | dict(segmentation=encode_rle(binary), area=int(box_mask.sum()))


def build_image_entry(record: Record, root: str, header: ImageHeader | None = None) -> dict:
    """Build an image entry, with the record's split and groups as extra keys."""
    width, height = (header or read_header(record.image)).size
    file_name = os.path.relpath(record.image, root).replace(os.sep, '/')
    extras: dict = dict(split=record.split, patient=record.patient, video=record.video)
    extras['group_inferred'] = (
        bool(record.patient or record.video) and not record.has_declared_group
    )
    entry = dict(file_name=file_name, width=width, height=height)
    return entry | {key: value for key, value in extras.items() if value}


def write_coco(
    path: Path,
    classes: Sequence[str],
    images: Sequence[tuple[dict, list[dict]]],
    description: str = 'Written by mmseg_iboxcla',
) -> None:
    """Write `(image entry, annotation entries)` pairs. All ids start at 1."""
    objects = [(index, item) for index, (_, items) in enumerate(images, start=1) for item in items]
    document = dict(
        info=dict(description=description),
        categories=[dict(id=index, name=name) for index, name in enumerate(classes, start=1)],
        images=[dict(id=index, **image) for index, (image, _) in enumerate(images, start=1)],
        annotations=[
            dict(id=index, image_id=image_id, iscrowd=0) | item
            for index, (image_id, item) in enumerate(objects, start=1)
        ],
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document))


def convert_to_coco(annotations: Annotations, path: Path) -> None:
    """Write all splits to one file, with masks where available and boxes otherwise."""
    class_to_index = build_class_to_index(annotations, annotations.classes)
    # The class of an ignored region may have no object.
    ignored = {box.label for record in annotations.records for box in record.ignored}
    classes = annotations.classes + sorted(ignored - class_to_index.keys() - {IGNORE_LABEL})
    class_to_index = {name: k for k, name in enumerate(classes, start=1)} | class_to_index

    def convert_record(record: Record) -> tuple[dict, list[dict]]:
        header = read_header(record.image)
        image_entry = build_image_entry(record, annotations.root, header)
        entries = _build_object_entries(record, header, class_to_index)
        if record.ignored:
            regions = dataclasses.replace(record, boxes=record.ignored, ignored=(), mask=None)
            indices = {box.label: class_to_index.get(box.label, 1) for box in record.ignored}
            entries += [
                e | dict(iscrowd=1) for e in _build_object_entries(regions, header, indices)
            ]
        return image_entry, entries

    images = list(map_in_threads(convert_record, annotations.records))
    write_coco(path, classes or [DEFAULT_CLASS], images, _CONVERT_DESCRIPTION)


def _build_object_entries(
    record: Record, header: ImageHeader, class_to_index: dict[str, int]
) -> list[dict]:
    entries = []
    if record.mask is not None:
        mask = load_mask(record, header, class_to_index)
        for box, label in zip(*extract_boxes(mask), strict=True):
            x1, y1, x2, y2 = box.astype(int)
            id_map, ids, boxes = find_connected_components(mask[y1:y2, x1:x2] == label)
            largest_id = ids[(boxes[:, 2:] - boxes[:, :2]).prod(1).argmax()]
            entries.append(build_mask_entry(box, label, id_map == largest_id, mask.shape))
        if (is_ignored := mask == IGNORE_INDEX).any():
            x, y, width, height = cv2.boundingRect(is_ignored.view(np.uint8))
            box, crop = (
                np.array([x, y, x + width, y + height]),
                np.s_[y : y + height, x : x + width],
            )
            entries.append(build_mask_entry(box, 1, is_ignored[crop], mask.shape) | dict(iscrowd=1))
        return entries
    boxes, labels = load_boxes(record, header, class_to_index)
    for item, box, label in zip(record.boxes or (), boxes, labels, strict=True):
        entry = build_box_entry(box, label)
        is_rle = isinstance(item.segmentation, RunLengthEncoding)
        if item.segmentation and header.orientation == 1 and not is_rle:
            scale = header.size if record.relative else 1
            points = (np.reshape(polygon, (-1, 2)) * scale for polygon in item.segmentation)
            entry['segmentation'] = [polygon.round(3).ravel().tolist() for polygon in points]
        elif item.segmentation:
            mask = load_mask(
                dataclasses.replace(record, boxes=(item,), ignored=()), header, class_to_index
            )
            x1, y1, x2, y2 = round_boxes(box[None], mask.shape)[0]
            entry = build_mask_entry(box, label, mask[y1:y2, x1:x2] > 0, mask.shape)
        entries.append(entry)
    return entries
