"""Image-level tags: a CSV with a tag column or a 0/1 column per class, or a directory per class."""

import re
from collections.abc import Iterable, Iterator

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.columns import could_be_box, could_be_split, is_numeric
from mmseg_iboxcla.annotations.parsing import is_background, is_missing, parse_class_name
from mmseg_iboxcla.annotations.splits import parse_split_name
from mmseg_iboxcla.annotations.table import (
    CLASS_COLUMNS,
    HEADER_REMEDY,
    Row,
    Table,
    collect_values,
    find_column,
    iter_tables,
    report_unused_columns,
)
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.directory_listing import get_sample_id, normalize_name
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Record

_TAG_COLUMNS = f'tags tag labels classes findinglabels {CLASS_COLUMNS}'
_BOOLEAN_VALUES = {'1': True, 'yes': True, 'true': True, 'x': True}
_BOOLEAN_VALUES |= {'0': False, 'no': False, 'false': False, '': False}


def _parse_boolean(cell: str) -> bool | None:
    return _BOOLEAN_VALUES.get(normalize_name(cell).removesuffix('.0'))


def _is_boolean(rows: list[Row], column: str) -> bool:
    return all(_parse_boolean(cell) is not None for cell in collect_values(rows, column))


def _iter_tag_tables(builder: AnnotationBuilder) -> Iterator[tuple[Table, list[Row], list[str]]]:
    """Yield each table with its rows, and its tag column or else its 0/1 column for each class."""
    for table in iter_tables(builder, lambda columns: len(columns) > 1):
        rows = list(table.rows)
        if column := find_column(
            'class' if builder.labels.columns.get('class') else _TAG_COLUMNS, table.columns
        ):
            yield table, rows, [column]
            continue
        columns = [c for c in table.find_unused_columns() if collect_values(rows, c)]
        columns = [c for c in columns if not could_be_split(c, collect_values(rows, c))]
        if columns and all(_is_boolean(rows, column) for column in columns):
            yield table, rows, columns


def _get_class_directory(image: str) -> str | None:
    directories = get_sample_id(image).split('/')[:-1]
    return next((name for name in directories if not parse_split_name(name)), None)


def matches_format(builder: AnnotationBuilder) -> bool:
    if builder.labels.list_files('.csv', '.tsv'):
        return any(_iter_tag_tables(builder))
    labels = builder.labels
    directories = set(map(_get_class_directory, builder.images.index.files))
    # Numbered directories are more likely to be videos.
    if len(directories) < 2 or not all(d and not re.search(r'\d', d) for d in directories):
        return False
    return not (labels.selected_file or labels.find_unrecognized_files())


def read_records(builder: AnnotationBuilder) -> None:
    tables = list(_iter_tag_tables(builder))
    for table, rows, columns in tables:
        _read_table(builder, table, rows, columns)
    for image in () if tables else builder.images.index.files:
        if directory := _get_class_directory(image):
            record = builder.add_record(image, image)
            if record.video and record.video.endswith(directory):
                record.video = None
            _add_tags(record, [directory])
    # With several classes and no negative sample, no image supervises a background class.
    image_tags = [record.tags or () for record in builder.records.values()]
    builder.has_background = not all(image_tags) or len(set().union(*image_tags)) < 2


def _read_table(
    builder: AnnotationBuilder, table: Table, rows: list[Row], columns: list[str]
) -> None:
    builder.labels.used_files.add(table.file)
    unused = {c: collect_values(rows, c) for c in table.find_unused_columns(columns)}
    numeric = [table.get_heading(c) for c, cells in unused.items() if cells and is_numeric(cells)]
    if len(numeric) >= 4 and 'box' not in builder.labels.columns:
        cause = f'{", ".join(numeric)} could be a box (pass --columns box= if not), so '
        raise FileError(builder.labels.directory.get_path(table.file), cause + HEADER_REMEDY)
    report_unused_columns(builder, table, rows, columns, dict(box=could_be_box))
    # The heading of a 0/1 column names its class, unless it is as generic as `label`.
    flag_classes = {
        column: DEFAULT_CLASS if find_column(_TAG_COLUMNS, [column]) else table.get_heading(column)
        for column in columns
        if _is_boolean(rows, column)
    }
    for row in rows:
        with builder.problems.catch_errors(table.file, row.line):
            if any(is_missing(row.cells[column]) for column in columns):
                builder.problems.count_skipped(table.file, 'rows with a missing value', row.line)
                continue
            tags = [name for c, name in flag_classes.items() if _parse_boolean(row.cells[c])]
            if not flag_classes:
                tags = [tag.strip() for tag in re.split('[;,|]', row.cells[columns[0]])]
            if {'0', '0.0'} & set(tags):
                builder.problems.count_skipped(table.file, 'tags 0, read as no class', row.line)
            names = (tag for tag in tags if tag not in ('', '0', '0.0') and not is_missing(tag))
            _add_tags(row.resolve_record(builder, table.file), names)


def _add_tags(record: Record, names: Iterable[str]) -> None:
    tags = [*(record.tags or ()), *(parse_class_name(name) for name in names)]
    record.tags = tuple(tag for tag in dict.fromkeys(tags) if not is_background(tag))
    record.boxes = None if record.tags else ()
