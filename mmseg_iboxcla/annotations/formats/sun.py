"""SUN: a text file for each case, of `name.jpg xmin,ymin,xmax,ymax,class`."""

import re

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.label_files import sample_files
from mmseg_iboxcla.annotations.parsing import parse_corner_box, parse_floats
from mmseg_iboxcla.fileio.directory_listing import get_stem
from mmseg_iboxcla.fileio.text import read_head

_LINE_PATTERN = re.compile(r'(.+?\.(?:jpe?g|png|bmp))(?:\s+(.*))?', re.IGNORECASE)
_LABELED_LINE_PATTERN = re.compile(r'\.(?:jpe?g|png|bmp)[ \t]+(?:[^,\s]+, ?){4}\d', re.IGNORECASE)
_POLYP, _NO_POLYP = 0, 1


def _is_sun(builder: AnnotationBuilder, file: str) -> bool:
    return bool(_LABELED_LINE_PATTERN.search(read_head(builder.labels.directory.get_path(file))))


def matches_format(builder: AnnotationBuilder) -> bool:
    return any(_is_sun(builder, file) for file in sample_files(builder.labels.list_files('.txt')))


def read_records(builder: AnnotationBuilder) -> None:
    for file in (file for file in builder.labels.list_files('.txt') if _is_sun(builder, file)):
        for line, text in builder.labels.read_lines(file):
            with builder.problems.catch_errors(file, line):
                _read_line(builder, file, line, text)


def _read_line(builder: AnnotationBuilder, file: str, line: int, text: str) -> None:
    if not (match := _LINE_PATTERN.fullmatch(text)):
        raise ValueError('expected an image name, then xmin,ymin,xmax,ymax,class')
    record = builder.get_or_add_record(match[1], file, line, directory=get_stem(file))
    record.video = file
    for item in re.sub(r',\s+', ',', match[2] or '').split():
        *corners, class_id = parse_floats(item.split(','), 5)
        if class_id not in (_POLYP, _NO_POLYP):
            raise ValueError(f'the class must be 0 (polyp) or 1 (no polyp), got {class_id:g}')
        if class_id == _POLYP:
            record.boxes = (*(record.boxes or ()), parse_corner_box(corners)._replace(line=line))
