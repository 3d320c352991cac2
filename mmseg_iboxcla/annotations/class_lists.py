"""Read the files that name the values of a set of masks."""

import csv
import re

from mmseg_iboxcla.annotations.parsing import is_background, parse_class_name
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing
from mmseg_iboxcla.fileio.masks import ClassNames
from mmseg_iboxcla.fileio.text import read_text

_CLASS_LIST = re.compile(r'(?:^|/)(?:(?:classes|class_names|labelmap)\.txt|_classes\.csv)$', re.I)
_COMMENT = re.compile(r'#(?![0-9a-f]{6}$)')  # `#ff0000` is the name of a color's class.
_LABELMAP_LINE = re.compile(r'(.+?):\s*(\d+),\s*(\d+),\s*(\d+)\s*:.*')  # CVAT: `name:R,G,B::`


def list_class_files(directory: DirectoryListing) -> list[str]:
    return list(filter(_CLASS_LIST.search, directory.list_files('.txt', '.csv')))


def read_class_names(directory: DirectoryListing) -> ClassNames:
    """Read the foreground class name of each mask index or color, from all class lists."""
    names: ClassNames = {}
    for path in map(directory.get_path, list_class_files(directory)):
        for value, name in read_class_list(path).items():
            if names.setdefault(value, name) != name:
                cause = (
                    f'it names the mask value {value} {name!r}, and another list {names[value]!r}'
                )
                raise FileError(path, f'{cause}. Pass each directory as a separate dataset.')
    return names


def read_class_list(path: str, has_background: bool = True) -> ClassNames:
    """Read `name` lines from index 1, `index,name` rows, or CVAT's `name:R,G,B::` lines.

    Without `has_background`, a first line that is not the background names index 0.
    """
    all_lines = map(str.strip, read_text(path).splitlines())
    lines = [line for line in all_lines if line and not _COMMENT.match(line)]
    names: ClassNames = {}
    if path.lower().endswith('.csv'):
        rows = (row for row in csv.reader(lines) if len(row) == 2 and row[0].strip().isdecimal())
        return {int(i): parse_class_name(name) for i, name in rows if int(i) and name.strip()}
    lists_background = bool(lines) and is_background(lines[0].partition(':')[0])
    for index, line in enumerate(lines[lists_background:], int(has_background or lists_background)):
        match = _LABELMAP_LINE.fullmatch(line)
        names[index] = parse_class_name(match[1] if match else line)
        if match:
            names[int(match[2]), int(match[3]), int(match[4])] = names[index]
    return names
