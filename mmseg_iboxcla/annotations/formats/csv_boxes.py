"""A CSV of boxes: a header, then a row for each box. A row with no box is a negative sample."""

import re
from collections.abc import Container
from itertools import batched

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.columns import (
    BOX_ROLES,
    ColumnTest,
    could_be_class,
    could_be_rotation,
    could_be_vertex,
)
from mmseg_iboxcla.annotations.parsing import (
    is_background,
    is_missing,
    parse_class_name,
    parse_float,
    parse_image_size,
    parse_rotated_box,
)
from mmseg_iboxcla.annotations.table import (
    CLASS_COLUMNS,
    Row,
    Table,
    collect_values,
    find_column,
    iter_tables,
    report_unused_columns,
)
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.images import read_header
from mmseg_iboxcla.structures.geometry import compute_polygon_bounds
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Box, Record

# Aliases of each column.
_WIDTH, _HEIGHT = 'w width bboxwidth boxwidth bboxw', 'h height bboxheight boxheight bboxh'
_XMIN, _YMIN = 'xmin x1 left xtl minx', 'ymin y1 top ytl miny'
_XMAX, _YMAX = 'xmax x2 right xbr maxx', 'ymax y2 bottom ybr maxy'
_CENTER_X, _CENTER_Y = 'cx xc xcenter xcentre centerx', 'cy yc ycenter ycentre centery'
_CROWD = 'iscrowd isgroupof ignore'
_CONVENTIONS = ('xyxy', 'xywh', 'cxcywh')
_BOX_LAYOUTS = [
    ('corners', ('x0', 'y0', 'x1', 'y1', 'x2', 'y2', 'x3', 'y3')),
    ('corners', ('x1', 'y1', 'x2', 'y2', 'x3', 'y3', 'x4', 'y4')),
    ('xyxy', ('x0', 'y0', 'x1', 'y1')),
    ('xyxy', (_XMIN, _YMIN, _XMAX, _YMAX)),
    ('cxcywh', (_CENTER_X, _CENTER_Y, _WIDTH, _HEIGHT)),
    ('xywh', (f'{_XMIN} x bboxx', f'{_YMIN} y bboxy', _WIDTH, _HEIGHT)),
    *((convention, (convention,)) for convention in _CONVENTIONS),
    ('unknown', ('box bbox boxes bboxes boundingbox boundingboxes',)),
]
_THOUSANDS_PATTERN = re.compile(r'-?[1-9]\d{0,2},\d{3}')
_MAX_NORMALIZED_COORDINATE = 1.5  # No real box fits within the first pixel.

_Values = tuple[float, ...]
_Objects = list[tuple[Row, Record, str, _Values]]


def _find_box_layouts(columns: Container[str]) -> list[tuple[str, list[str]]]:
    """List the conventions that `columns` allow, each with its coordinate columns."""
    layouts = ((name, [find_column(n, columns) for n in names]) for name, names in _BOX_LAYOUTS)
    return [(convention, names) for convention, names in layouts if all(names)]


def matches_format(builder: AnnotationBuilder) -> bool:
    return any(iter_tables(builder, _find_box_layouts))


def read_records(builder: AnnotationBuilder) -> None:
    for table in iter_tables(builder, _find_box_layouts):
        builder.labels.used_files.add(table.file)
        _read_table(builder, table)


def _read_table(builder: AnnotationBuilder, table: Table) -> None:
    named = builder.labels.columns.keys() & BOX_ROLES
    convention, box_columns = max(
        _find_box_layouts(table.columns), key=lambda layout: len(named.intersection(layout[1]))
    )
    size_columns = ('imagewidth width', 'imageheight height')
    if {'width', 'height'} & set(box_columns):
        size_columns = ('imagewidth', 'imageheight')
    rows = list(table.rows)
    has_decimal_comma = any(',' in row.cells[column] for row in rows for column in box_columns)
    class_column = find_column(CLASS_COLUMNS, table.columns)
    if builder.labels.columns.get('class') == '':
        class_column = ''
    objects: _Objects = []
    for row in rows:
        with builder.problems.catch_errors(table.file, row.line):
            record = row.resolve_record(builder, table.file)
            record.size = parse_image_size(*map(row.get, size_columns)) or record.size
            label = row.cells[class_column] if class_column else ''
            has_label = bool(label) and not (is_missing(label) or is_background(label))
            boxes = _parse_cells([row.cells[column] for column in box_columns], has_decimal_comma)
            # Some files mark a negative sample with a box of zeros, or of -1.
            if not has_label or label == '0':
                boxes = [values for values in boxes if set(values) not in ({0}, {-1})]
            if boxes and is_missing(label):
                raise ValueError('the class name is missing')
            if boxes:
                label = parse_class_name(label) if class_column else DEFAULT_CLASS
                objects += [(row, record, label, values) for values in boxes]
            elif has_label:
                record.tags = (*(record.tags or ()), parse_class_name(label))

    def could_be_box_class(column: str, _: set[str]) -> bool:
        values = collect_values((row for row, *_ in objects), column)
        return bool(values) and could_be_class(column, values)

    roles: dict[str, ColumnTest] = dict(rotation=could_be_rotation, box=could_be_vertex)
    roles |= {} if class_column else {'class': could_be_box_class}
    rotation_column = 'rotation' if builder.labels.columns.get('rotation') else ''
    used = (*box_columns, *size_columns, class_column, rotation_column, _CROWD)
    report_unused_columns(builder, table, rows, used, roles)
    is_relative = all(max(values) < _MAX_NORMALIZED_COORDINATE for *_, values in objects)
    if convention == 'unknown':
        convention = _infer_convention(builder, table, box_columns[0], objects, is_relative)
    if box_columns[0] == 'x' and is_relative and not named:
        fitting = _find_fitting_conventions(objects, is_relative)
        if 'cxcywh' in fitting and 'xywh' not in fitting:
            cause = 'the boxes fit their images only if x and y are the center. Pass --columns'
            path = builder.labels.directory.get_path(table.file)
            raise FileError(path, f'{cause} cx=x,cy=y if so, and x=x,y=y if they are the top left.')
    for row, record, label, values in objects:
        with builder.problems.catch_errors(table.file, row.line):
            corners = _convert_to_corners(values, convention)
            if degrees := row.cells.get(rotation_column):
                corners = _rotate_corners(corners, degrees, record, is_relative)
            box = Box(*corners, label, row.line)
            record.relative = is_relative
            if row.get(_CROWD).lower() in ('1', '1.0', 'true', 'yes'):
                record.ignored += (box,)
            else:
                record.boxes = (*(record.boxes or ()), box)


def _parse_cells(cells: list[str], has_decimal_comma: bool) -> list[_Values]:
    """Parse a row's coordinate cells. A single cell is a list of any number of boxes."""
    if all(not cell or is_missing(cell) for cell in cells):
        return []
    if len(cells) > 1:
        return [tuple(_parse_coordinate(cell, has_decimal_comma) for cell in cells)]
    numbers = re.findall(r'[^\s,;|()\[\]]+', cells[0])
    if len(numbers) % 4:
        raise ValueError(f'each box must be four numbers, got {cells[0]!r}')
    return list(batched(map(parse_float, numbers), 4))


def _parse_coordinate(text: str, has_decimal_comma: bool) -> float:
    if has_decimal_comma and (_THOUSANDS_PATTERN.fullmatch(text) or '.' in text):
        raise ValueError(f'{text!r} is ambiguous: use one decimal mark and no thousands separator')
    return parse_float(text.replace(',', '.'))


def _convert_to_corners(values: _Values, convention: str) -> tuple[float, float, float, float]:
    if convention == 'corners':
        return compute_polygon_bounds(values)
    x, y, a, b = values
    if convention == 'cxcywh':
        x, y = x - a / 2, y - b / 2
    return (x, y, a, b) if convention == 'xyxy' else (x, y, x + a, y + b)


def _rotate_corners(
    corners: _Values, degrees: str, record: Record, is_relative: bool
) -> tuple[float, float, float, float]:
    """Return the bounds of a box that is rotated about its center, in pixel space."""
    width, height = read_header(record.image).size if is_relative else (1, 1)
    pixels = [value * side for value, side in zip(corners, (width, height) * 2, strict=True)]
    box = parse_rotated_box(pixels, DEFAULT_CLASS, degrees.replace(',', '.'))
    return box.x1 / width, box.y1 / height, box.x2 / width, box.y2 / height


def _find_fitting_conventions(objects: _Objects, is_relative: bool) -> list[str]:
    """List the conventions under which every box has an area and fits its image."""
    conventions = list(_CONVENTIONS)
    for _, record, _, values in objects:
        width, height = (1, 1) if is_relative else record.size or read_header(record.image).size
        margin = max(width, height) / 100
        for convention in list(conventions):
            x1, y1, x2, y2 = _convert_to_corners(values, convention)
            if not (-margin <= x1 < x2 <= width + margin and -margin <= y1 < y2 <= height + margin):
                conventions.remove(convention)
    return conventions


def _infer_convention(
    builder: AnnotationBuilder, table: Table, column: str, objects: _Objects, is_relative: bool
) -> str:
    conventions = _find_fitting_conventions(objects, is_relative)
    if len(conventions) == 1 or not objects:
        return conventions[0]
    heading = table.get_heading(column)
    options = ' or '.join(f'"{name}={heading}"' for name in conventions or _CONVENTIONS)
    cause = f'the four numbers of {heading!r} could be corners or a size. Pass --columns {options}.'
    raise FileError(builder.labels.directory.get_path(table.file), cause)
