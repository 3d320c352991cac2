"""Pascal VOC: an XML file for each image.

Coordinates are read unchanged: tools differ on whether they are 0-based or 1-based.
"""

import math
from xml.etree.ElementTree import Element

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import parse_floats, parse_image_size, parse_rotated_box
from mmseg_iboxcla.structures.records import Box

_CORNER_TAGS = ('xmin', 'ymin', 'xmax', 'ymax')


def _is_voc(root: Element) -> bool:
    return root.tag == 'annotation'


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.xml', _is_voc)


def read_records(builder: AnnotationBuilder) -> None:
    for file, root in builder.labels.iter_documents('.xml', _is_voc):
        with builder.problems.catch_errors(file):
            record = builder.add_sidecar_record(file, root.findtext('filename'))
            record.size = parse_image_size(*map(root.findtext, ('size/width', 'size/height')))
            boxes = []
            for number, item in enumerate(root.findall('object'), start=1):
                with builder.problems.catch_errors(file, context=f'object {number}'):
                    boxes.append(_parse_object(item))
            record.boxes = tuple(boxes)


def _parse_object(item: Element) -> Box:
    if (rotated := item.find('robndbox')) is not None:  # roLabelImg's angle is in radians.
        x, y, w, h, angle = parse_floats([*map(rotated.findtext, ('cx', 'cy', 'w', 'h', 'angle'))])
        bounds = x - w / 2, y - h / 2, x + w / 2, y + h / 2
        return parse_rotated_box(bounds, item.findtext('name'), math.degrees(angle))
    if (box := item.find('bndbox')) is None:
        raise KeyError('bndbox')
    attributes = item.find('attributes')
    degrees = attributes is not None and attributes.findtext("attribute[name='rotation']/value")
    return parse_rotated_box([*map(box.findtext, _CORNER_TAGS)], item.findtext('name'), degrees)
