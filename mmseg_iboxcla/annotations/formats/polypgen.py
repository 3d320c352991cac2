"""PolypGen: `bbox_C1/name.txt`, of `polyp xmin ymin xmax ymax`, beside `images_C1/`."""

import re
from itertools import filterfalse

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import parse_corner_box
from mmseg_iboxcla.structures.records import Box

_LINE_PATTERN = re.compile(r'[A-Za-z]\S*(?:\s+-?[\d.]+){4}')
# The download repeats its images with the boxes drawn on, and again all in one directory.
_DUPLICATE_DIRECTORY = re.compile(r'(?:^|/)(?:bbox_image|imagesAll)[^/]*/', re.IGNORECASE)
_STRAY_DIRECTORY = re.compile(r'(?:^|/)masks_seq\d+/')  # Some contain copies of the box files.
# Several sequences and single frames can come from one recording, which this prefix numbers.
_RECORDING_PREFIX = re.compile(r'(\d+)_endocv2021_[^/]*$')


def matches_format(builder: AnnotationBuilder) -> bool:
    return any(map(_LINE_PATTERN.fullmatch, builder.labels.first_lines))


def read_records(builder: AnnotationBuilder) -> None:
    builder.images.exclude_images(_DUPLICATE_DIRECTORY.search)
    for file in filterfalse(_STRAY_DIRECTORY.search, builder.labels.text_files):
        with builder.problems.catch_errors(file):
            record = builder.add_sidecar_record(file)
            record.boxes = builder.labels.parse_boxes(file, _parse_box)
    for image in builder.find_unlabeled_images():
        if 'negativeOnly/' in image:
            builder.add_record(image, image, boxes=(), video=image.rpartition('/')[0])
    for image, record in builder.records.items():
        if recording := _RECORDING_PREFIX.search(image):
            record.patient = f'recording {recording[1]}'


def _parse_box(line: str) -> Box:
    label, *corners = line.split()
    return parse_corner_box(corners, label)
