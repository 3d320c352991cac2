"""Accumulate the records that a format reads, and build the dataset's `Annotations`."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mmseg_iboxcla.annotations.classes import resolve_class_names
from mmseg_iboxcla.annotations.groups import finalize_inferred_groups, infer_video_id
from mmseg_iboxcla.annotations.label_files import LabelFiles
from mmseg_iboxcla.annotations.matching import ImageMatcher
from mmseg_iboxcla.annotations.problems import ProblemCollector
from mmseg_iboxcla.annotations.splits import infer_split, parse_split_name
from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, get_sample_id, normalize_name
from mmseg_iboxcla.structures.geometry import get_quadrilateral, is_rectangle
from mmseg_iboxcla.structures.records import Annotations, Color, MaskEncoding, Record


class AnnotationBuilder:
    """Accumulate the records of one dataset.

    Attributes:
        records: The record of each image, by its path relative to the image directory.
        declared_classes: Class names in the order that the dataset declares them.
        split_settings: By file, the paths that it gives for each split, as YOLO's data.yaml does.
    """

    def __init__(
        self, labels: DirectoryListing, images: DirectoryListing, selected_file: str | None = None
    ) -> None:
        self.problems = ProblemCollector(labels)
        self.images = ImageMatcher(images, labels)
        self.labels = LabelFiles(labels, selected_file, self.images, self.problems)
        self.records: dict[str, Record] = {}
        self.declared_classes: list[str] = []
        self.colors: dict[str, Color] = {}
        self.class_indices: dict[str, int] = {}
        self.split_settings: dict[str, dict] = {}
        self.has_background = True

    def declare_mask_classes(self, encoding: MaskEncoding) -> None:
        self.declared_classes += encoding.classes.values()
        self.colors |= encoding.get_class_colors()
        self.class_indices |= encoding.indices

    def add_record(self, image: str, file: str, **fields: Any) -> Record:
        """Add the record of `image`, whose labels are in `file`."""
        source = self.labels.directory.get_path(file)
        if image in self.records:
            cause = f'{image} is already labelled in {self.records[image].source}.'
            raise FileError(source, f'{cause} Remove one, or pass one label file as the data.')
        self.labels.used_files.add(file)
        name = get_sample_id(image)
        fields.setdefault('split', infer_split(image) or infer_split(file))
        fields.setdefault('video', infer_video_id(name))
        self.records[image] = Record(self.images.directory.get_path(image), name, source, **fields)
        return self.records[image]

    def add_sidecar_record(self, file: str, fallback_name: str | None = None) -> Record:
        """Add the record of a per-image label file. The name stored in it is often stale."""
        return self.add_record(self.images.resolve_by_stem(file, fallback_name), file)

    def add_listed_record(
        self, reference: str, file: str, directory: str = '', **fields: Any
    ) -> Record:
        """Add the record of one of the images that `file` lists, which may be in `directory`."""
        image = self.images.resolve_reference(reference, file, directory=directory)
        return self._add_empty_record(image, file, fields)

    def get_or_add_record(self, reference: str, file: str, line: int, **hints: Any) -> Record:
        """Return the record of an image that `file` may list on several lines."""
        image = self.images.resolve_reference(reference, file, line, **hints)
        record = self.records.get(image)
        if record is None or record.source != self.labels.directory.get_path(file):
            return self._add_empty_record(image, file, {})
        return record

    def _add_empty_record(self, image: str, file: str, fields: dict[str, Any]) -> Record:
        split = (None if self.labels.selected_file else parse_split_name(file)) or infer_split(
            image
        )
        return self.add_record(image, file, boxes=(), split=split, **fields)

    def resolve_tags_beside_boxes(self) -> None:
        """Drop the tags of a dataset that has boxes, and each record whose tag lacks its box."""
        tagged = {image: record for image, record in self.records.items() if record.tags}
        boxes = (box for record in self.records.values() for box in record.boxes or ())
        box_classes = set(map(normalize_name, {box.label for box in boxes})) if tagged else set()
        for image, record in tagged.items():
            if not box_classes:
                record.boxes = None
                continue
            tags, record.tags = set(map(normalize_name, record.tags or ())), None
            if tags & box_classes - set(map(normalize_name, record.class_names)):
                self.problems.count_skipped(
                    record.source, 'images with a class but without its box'
                )
                del self.records[image]
            elif tags - box_classes:
                self.problems.count_skipped(record.source, 'image tags of classes without any box')

    def find_unlabeled_images(self) -> list[str]:
        """Return the images without a record, except those whose label file failed to parse."""
        images = (image for image in self.images.index.files if image not in self.records)
        return [image for image in images if not self.problems.has_failed_label(image)]

    def build_annotations(self, format: str) -> Annotations:
        root, problems = self.images.directory.root, list(self.problems)
        records = [self.records[image] for image in sorted(self.records)]
        name_counts = Counter(record.name for record in records)
        for record in (record for record in records if name_counts[record.name] > 1):
            record.name = os.path.relpath(record.image, root).replace(os.sep, '/')
        _drop_rectangular_segmentations(records)
        finalize_inferred_groups(records)
        problems += _find_boxes_without_area(records)
        names = resolve_class_names(records, self.declared_classes, set(self.colors))
        annotations = Annotations(root, format, records, names, self.colors, problems)
        annotations.has_background = self.has_background
        annotations.class_indices = self.class_indices
        annotations.declared_classes = list(dict.fromkeys(self.declared_classes))
        return annotations


def _find_boxes_without_area(records: list[Record]) -> Iterator[Problem]:
    for record in records:
        for box in record.boxes or ():
            if box.x1 == box.x2 or box.y1 == box.y2:
                corners = ' '.join(f'{value:g}' for value in box[:4])
                cause = f'the box {corners} of {record.name} has no area. Correct or delete it.'
                yield Problem(record.source, cause, box.line)


def _drop_rectangular_segmentations(records: list[Record]) -> None:
    """Remove polygons that only restate boxes: all have four corners, and most are rectangles.

    Some tools export each box, upright or oriented, as a polygon, and clip it to the image.
    """
    flags = []
    for record in records:
        for segmentation in filter(None, (box.segmentation for box in record.boxes or ())):
            if (corners := get_quadrilateral(segmentation)) is None:
                return
            flags.append(is_rectangle(corners, record.relative))
    if 2 * sum(flags) > len(flags):
        for record in (record for record in records if record.boxes):
            record.boxes = tuple(box._replace(segmentation=None) for box in record.boxes or ())
