"""LDPolypVideo: `Annotations/<video>/0001.txt` has a count, then `xmin ymin xmax ymax` a line."""

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import parse_corner_box, parse_float
from mmseg_iboxcla.structures.records import Box


def matches_format(builder: AnnotationBuilder) -> bool:
    return any(map(str.isdigit, builder.labels.first_lines))


def read_records(builder: AnnotationBuilder) -> None:
    for file in builder.labels.text_files:
        with builder.problems.catch_errors(file):
            record = builder.add_sidecar_record(file)
            record.video = record.name.rpartition('/')[0] or None
            lines = builder.labels.read_lines(file)
            if not lines or parse_float(lines[0][1]) != len(lines) - 1:
                raise ValueError('the first line must be the number of boxes, or 0')
            record.boxes = builder.labels.parse_boxes(file, _parse_box, lines[1:])


def _parse_box(line: str) -> Box:
    return parse_corner_box(line.split())
