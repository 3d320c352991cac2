"""Assign roles to the columns of a CSV file, and account for the columns that have none."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from mmseg_iboxcla.annotations.splits import parse_split_name
from mmseg_iboxcla.errors import UserError

BOX_ROLES = (
    *('xmin', 'ymin', 'xmax', 'ymax', 'x', 'y', 'cx', 'cy', 'w', 'h'),
    *('box', 'xyxy', 'xywh', 'cxcywh'),
)
_ROLES = ('image', 'class', 'tags', 'split', 'video', 'patient', 'rotation', 'iscrowd', *BOX_ROLES)

_METADATA_COLUMN = re.compile(
    r'id|index|unnamed\d*|notes?|comments?|remarks?|source|url|.*(?:date|time|timestamp)'
    r'|annotat(?:or|ion)(?:id)?|reviewer|author|frame.*|occluded|truncated|difficult|score'
    r'|conf(?:idence)?|area|width|height|depth|channels|age|sex|gender|(?:image|file).*'
)
_SPLIT_COLUMN = re.compile(
    r'.*(?:split|partition|holdout).*|k?fold|(?:is)?(?:train|val|valid|test)'
)
_BOX_COLUMN = re.compile(r'.*(?:box|coord|polygon|points|region|encodedpixels).*|rois?|rle|rect')
_NUMBER = re.compile(r'-?\d+(?:[.,]\d+)?')
_MAX_CLASS_ID_DIGITS = 2


def normalize_heading(heading: str) -> str:
    """Return the heading in lower case, without units, spaces or punctuation."""
    return re.sub(r'\(.*\)|[\W_]', '', heading.lower())


@cache
def split_aliases(names: str) -> list[str]:
    return names.split()


def parse_columns_option(text: str) -> dict[str, str]:
    """Parse `image=patientId,class=Target`. An empty heading states that no column has the role."""
    columns = {}
    for item in filter(str.strip, text.split(',')):
        role, separator, heading = map(str.strip, item.partition('='))
        if not separator or role not in _ROLES or role in columns:
            roles = ', '.join(_ROLES)
            raise UserError(
                f'columns must be ROLE=HEADING, once per role in {roles}; got {item!r}.'
            )
        columns[role] = heading
    return columns


def apply_column_roles(headings: Sequence[str], roles: Mapping[str, str]) -> list[str] | None:
    """Return the column names, with `roles` applied. Return `None` if one of them is missing."""
    names = [normalize_heading(heading) for heading in headings]
    columns = [f'{name}_' if name in roles else name for name in names]
    for role, heading in roles.items():
        if heading in headings and heading:
            columns[headings.index(heading)] = role
        elif heading and normalize_heading(heading) in names:
            columns[names.index(normalize_heading(heading))] = role
        elif heading:
            return None
    return columns


def could_be_class(column: str, values: set[str]) -> bool:
    """Return whether a column has text, or several small integers."""
    if _METADATA_COLUMN.fullmatch(column):
        return False
    if not is_numeric(values):
        return True
    integers = (value.removesuffix('.0') for value in values)
    return len(values) > 1 and all(v.isdigit() and len(v) <= _MAX_CLASS_ID_DIGITS for v in integers)


def could_be_split(column: str, values: set[str]) -> bool:
    has_split_names = any(value.isalpha() and parse_split_name(value) for value in values)
    return has_split_names or bool(_SPLIT_COLUMN.fullmatch(column))


def could_be_box(column: str, values: set[str]) -> bool:
    has_list = any(len(_NUMBER.findall(v)) >= 4 and ':' not in v and '-' not in v for v in values)
    return bool(_BOX_COLUMN.fullmatch(column)) or (
        has_list and not _METADATA_COLUMN.fullmatch(column)
    )


def could_be_vertex(column: str, _: set[str]) -> bool:
    return bool(re.fullmatch(r'[xy]\d+', column))


def could_be_rotation(column: str, values: set[str]) -> bool:
    is_angle = re.fullmatch(r'(?:rotation|angle|theta)(?:deg|rad)?\w*|rot', column)
    return bool(is_angle) and any(value.strip('0.,') for value in values)


def is_numeric(values: set[str]) -> bool:
    return all(map(_NUMBER.fullmatch, values))


ColumnTest = Callable[[str, set[str]], bool]
