"""Read CSV files with any common delimiter and optional lines above the header."""

import csv
import io
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.columns import (
    ColumnTest,
    apply_column_roles,
    could_be_split,
    split_aliases,
)
from mmseg_iboxcla.annotations.groups import declare_group
from mmseg_iboxcla.annotations.parsing import is_missing
from mmseg_iboxcla.annotations.splits import declare_split
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.directory_listing import get_suffix
from mmseg_iboxcla.fileio.images import IMAGE_SUFFIXES
from mmseg_iboxcla.fileio.text import read_text
from mmseg_iboxcla.structures.records import Record

# Aliases of each column, in lower case and without spaces or punctuation.
IMAGE_COLUMNS = (
    'image filename file imagename imagepath imagefile filepath path img imageid imageindex name '
    'frame'
)
CLASS_COLUMNS = (
    'class label classname labelname findingclass findinglabel finding category categoryname '
    'classid categoryid objectname name'
)
SPLIT_COLUMNS = 'split subset set'
VIDEO_COLUMNS = 'video videoid videoname sequence sequenceid clip clipid study studyid'
PATIENT_COLUMNS = 'patient patientid subject subjectid case caseid'

SAMPLE_COLUMNS = (IMAGE_COLUMNS, SPLIT_COLUMNS, VIDEO_COLUMNS, PATIENT_COLUMNS)
HEADER_REMEDY = (
    'it needs a header such as `image,xmin,ymin,xmax,ymax` or `image,tags`. Name other headings '
    'with --columns, as in --columns image=patientId,class=Target.'
)

_MAX_HEADER_LINE = 30


def find_column(names: str, columns: Container[str]) -> str:
    """Return the first of the space-separated `names` that is in `columns`, or ''."""
    for name in split_aliases(names):
        if name in columns:
            return name
    return ''


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    has_extra_cells: bool

    def get(self, names: str) -> str:
        return self.cells.get(find_column(names, self.cells), '')

    def resolve_record(self, builder: AnnotationBuilder, file: str) -> Record:
        """Return the record of the row's image, updated with the row's split and video."""
        if self.has_extra_cells:
            raise ValueError(
                'the row has more cells than the header: quote any that contain a comma'
            )
        if not self.get(IMAGE_COLUMNS):
            raise ValueError('the row names no image')
        record = builder.get_or_add_record(
            self.get(IMAGE_COLUMNS),
            file,
            self.line,
            hints=filter(None, map(self.get, SAMPLE_COLUMNS[1:])),
            class_name=self.get(CLASS_COLUMNS),
        )
        self.declare_split_and_group(record)
        return record

    def declare_split_and_group(self, record: Record) -> None:
        declare_split(record, self.get(SPLIT_COLUMNS))
        cells = self.get(PATIENT_COLUMNS), self.get(VIDEO_COLUMNS)
        declare_group(record, *(None if cell and is_missing(cell) else cell for cell in cells))


class Table(NamedTuple):
    """A parsed CSV file. `headings` are verbatim, and `columns` are their normalized forms."""

    file: str
    columns: list[str]
    headings: list[str]
    rows: Iterator[Row]

    def get_heading(self, column: str) -> str:
        index = self.columns.index(column)
        return self.headings[index].strip() or f'column {index + 1}'

    def find_unused_columns(self, used: Iterable[str] = ()) -> list[str]:
        """Return the columns other than those of the sample and of the alias lists `used`."""
        known = {find_column(names, self.columns) for names in (*SAMPLE_COLUMNS, *used)}
        return [column for column in self.columns if column not in known]


def collect_values(rows: Iterable[Row], column: str) -> set[str]:
    return {cell for cell in {row.cells[column] for row in rows} if cell and not is_missing(cell)}


def report_unused_columns(
    builder: AnnotationBuilder,
    table: Table,
    rows: Sequence[Row],
    used: Iterable[str],
    missing_roles: Mapping[str, ColumnTest],
) -> None:
    """Refuse an unused column that could have one of `missing_roles`, and warn of the others."""
    path = builder.labels.directory.get_path(table.file)
    unused = table.find_unused_columns(used)
    for column in set(table.columns) - set(unused):
        if f'{column}__' in table.columns:
            raise FileError(path, f'two columns are named {table.get_heading(column)}. Rename one.')
    if not find_column(SPLIT_COLUMNS, table.columns):
        missing_roles = dict(split=could_be_split) | dict(missing_roles)
    values = {column: cells for column in unused if (cells := collect_values(rows, column))}
    for column, cells in values.items():
        role = next((role for role, test in missing_roles.items() if test(column, cells)), None)
        if role and role not in builder.labels.columns:
            heading = table.get_heading(column)
            raise FileError(
                path,
                f'the column {heading!r} could be the {role}. Pass --columns "{role}={heading}" if '
                f'it is, and --columns {role}= if no column is.',
            )
    if values:
        headings = ', '.join(map(table.get_heading, values))
        builder.problems.add(table.file, f'these columns are not used: {headings}.', fatal=False)


def iter_tables(
    builder: AnnotationBuilder, is_expected_header: Callable[[list[str]], object]
) -> Iterator[Table]:
    """Yield each CSV file's table, below the first header that `is_expected_header`."""
    for file in builder.labels.list_files('.csv', '.tsv'):
        try:
            yield _read_table(builder, file, is_expected_header)
        except FileError as error:
            if error.problem not in builder.labels.detection_problems:
                builder.labels.detection_problems.append(error.problem)


def _read_table(
    builder: AnnotationBuilder, file: str, is_expected_header: Callable[[list[str]], object]
) -> Table:
    path, roles = builder.labels.directory.get_path(file), builder.labels.columns
    text = read_text(path)
    for delimiter in ',;\t|':
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            first_rows = [(reader.line_num, cells) for cells in islice(reader, _MAX_HEADER_LINE)]
        except csv.Error:
            continue
        for index, (_, headings) in enumerate(first_rows):
            columns = apply_column_roles([heading.strip() for heading in headings], roles) or []
            if not is_expected_header(columns):
                continue
            body = first_rows[index + 1 :]
            if any(get_suffix(heading.strip()) in IMAGE_SUFFIXES for heading in headings):
                continue  # This is a row of data.
            if columns := _name_image_column(builder, file, columns, [cells for _, cells in body]):
                body_rows = chain(body, ((reader.line_num, cells) for cells in reader))
                return Table(file, columns, headings, _parse_rows(path, columns, body_rows))
    headings = list(filter(None, roles.values()))
    cause = f'a header must contain {", ".join(headings)}, as --columns states, and ' * bool(
        headings
    )
    raise FileError(path, cause + HEADER_REMEDY)


def _name_image_column(
    builder: AnnotationBuilder, file: str, columns: list[str], rows: list[list[str]]
) -> list[str]:
    """Return unique column names, with the image's as `image`, or [] if no column names images."""

    def has_image_names(index: int) -> bool:
        cells = [row[index].strip() for row in rows if len(row) > index and row[index].strip()]
        return bool(cells) and all(builder.images.index.find(cell, file) for cell in cells)

    if column := find_column(IMAGE_COLUMNS, columns):
        indices = [columns.index(column)]
    else:
        # An `id` or a frame number may match numbered images by coincidence, so it needs a name.
        indices = [
            index
            for index in range(len(columns))
            if has_image_names(index)
            and not all(row[index].strip().isdigit() for row in rows if len(row) > index)
        ]
    if len(indices) != 1:
        return []
    unique: list[str] = []
    for index, column in enumerate(columns):
        name = 'image' if index == indices[0] else column or '_'
        while name in unique:
            name += '__'
        unique.append(name)
    return unique


def _parse_rows(
    path: str, columns: list[str], lines: Iterable[tuple[int, list[str]]]
) -> Iterator[Row]:
    try:
        for line, cells in lines:
            if any(cells := [cell.strip() for cell in cells]):
                cells += [''] * (len(columns) - len(cells))
                yield Row(line, dict(zip(columns, cells, strict=False)), any(cells[len(columns) :]))
    except csv.Error as error:
        raise FileError(path, f'this is not valid CSV ({error}). Check its quotes.') from error
