"""MSRC-21: `Images/` and color masks in `GroundTruth/`, split by `Train.txt` and the like."""

import re

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.formats import mask_directory
from mmseg_iboxcla.structures.records import MaskEncoding

_MASK_PATTERN = re.compile(r'\d+_\d+_s_GT\.\w+$', re.IGNORECASE)
_ENCODING = MaskEncoding(
    'exact',
    {
        (128, 0, 0): 'building',
        (0, 128, 0): 'grass',
        (128, 128, 0): 'tree',
        (0, 0, 128): 'cow',
        (0, 128, 128): 'sheep',
        (128, 128, 128): 'sky',
        (192, 0, 0): 'aeroplane',
        (64, 128, 0): 'water',
        (192, 128, 0): 'face',
        (64, 0, 128): 'car',
        (192, 0, 128): 'bicycle',
        (64, 128, 128): 'flower',
        (192, 128, 128): 'sign',
        (0, 64, 0): 'bird',
        (128, 64, 0): 'book',
        (0, 192, 0): 'chair',
        (128, 64, 128): 'road',
        (0, 192, 128): 'cat',
        (128, 192, 128): 'dog',
        (64, 64, 0): 'body',
        (192, 64, 0): 'boat',
    },
    ignored=((0, 0, 0), (128, 0, 128), (64, 0, 0)),  # Void, horse and mountain.
)


def matches_format(builder: AnnotationBuilder) -> bool:
    files = builder.labels.directory.mask_files
    return mask_directory.matches_format(builder) and all(map(_MASK_PATTERN.search, files))


def read_records(builder: AnnotationBuilder) -> None:
    builder.has_background = False
    # Finer masks, and copies of their images, exist for only some images.
    builder.images.exclude_images(lambda image: 'highquality/' in image.lower())
    mask_directory.read_records(builder, _ENCODING)
