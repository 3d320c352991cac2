"""YOLO: a text file for each image, of `class cx cy w h` or `class x y x y ...` in fractions."""

import posixpath
import re
from functools import cache, partial

import yaml

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import (
    parse_class_name,
    parse_float,
    parse_floats,
    parse_polygon_box,
)
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.directory_listing import normalize_name
from mmseg_iboxcla.fileio.text import read_lines, read_text
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Box

_LINE_PATTERN = re.compile(r'[\d.]+(?:[\s,]+\S+){4,}')
_CLASS_NAME_FILES = ('classes.txt', 'labels.txt', '.names', '.labels')
_MAX_NORMALIZED_COORDINATE = 1.5
_SINGLE_CLASS = DEFAULT_CLASS.with_identifier('class_0')


def matches_format(builder: AnnotationBuilder) -> bool:
    return any(map(_LINE_PATTERN.fullmatch, builder.labels.first_lines))


def read_records(builder: AnnotationBuilder) -> None:
    settings = _read_dataset_yamls(builder)
    sources = settings | _read_class_files(builder)
    select_source = cache(partial(_select_source, builder, sources))
    for file in builder.labels.text_files:
        with builder.problems.catch_errors(file):
            record = builder.add_sidecar_record(file)
            record.relative = True
            source = select_source(file.rpartition('/')[0])
            parse_box = partial(_parse_box, builder, file, source)
            record.boxes = builder.labels.parse_boxes(file, parse_box)
    records = builder.records.values()
    if not sources and {box.label for r in records for box in r.boxes or ()} == {'class_0'}:
        for record in records:
            record.boxes = tuple(box._replace(label=_SINGLE_CLASS) for box in record.boxes or ())
    builder.split_settings |= settings


def _parse_box(builder: AnnotationBuilder, file: str, settings: dict, line: str) -> Box:
    class_id, *fields = line.split()
    index, values, names = parse_float(class_id), parse_floats(fields), settings['names']
    if index < 0 or not index.is_integer() or (names and index not in names):
        raise ValueError(f'the class {class_id} is unknown: the classes are {names or "0, 1, ..."}')
    label = names.get(int(index), f'class_{int(index)}')
    if 'kpt_shape' in settings and len(values) > 4:
        builder.problems.count_skipped(file, 'sets of key points')
        values = values[:4]
    if max(values, default=0) > _MAX_NORMALIZED_COORDINATE:
        raise ValueError(
            'the box lies outside its image: YOLO coordinates must be in [0, 1], and key points '
            'need `kpt_shape` in data.yaml'
        )
    if len(values) > 5:
        return parse_polygon_box(values, label)
    if len(values) == 5:
        builder.problems.count_skipped(file, 'values after a box, taken for a confidence')
    x, y, width, height = parse_floats(values[:4], 4)
    return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, label)


def _read_dataset_yamls(builder: AnnotationBuilder) -> dict[str, dict]:
    """Return the settings in each YAML file that has classes, with `names` keyed by index."""
    labels, result = builder.labels, {}
    files = labels.list_files('.yaml', '.yml') or labels.directory.list_files('.yaml', '.yml')
    for file in files:
        path = labels.directory.get_path(file)
        try:
            # This loader runs no tags, and keeps a class named `no` or `1` as text.
            settings = yaml.load(read_text(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            cause = f'this is not valid YAML ({" ".join(str(error).split())}). Correct it.'
            raise FileError(path, cause) from error
        if isinstance(settings, dict) and settings.keys() & {'names', 'nc'}:
            labels.used_files.add(file)
            result[file] = settings | dict(names=_parse_class_names(path, settings))
        elif normalize_name(file).endswith('data.yaml'):
            builder.problems.add(file, 'it has no `names:`. List the classes, or delete the file.')
    return result


def _parse_class_names(path: str, settings: dict) -> dict[int, str]:
    if 'names' not in settings:
        if not re.fullmatch(r'[1-9]\d{0,3}', str(count := settings['nc'])):
            raise FileError(path, f'`nc:` must be the number of classes, got {count!r}.')
        names = {k: f'class_{k}' for k in range(int(count))}
        return {0: _SINGLE_CLASS} if count == '1' else names
    names = settings['names']
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    is_valid = all(str(index).isdigit() and isinstance(name, str) and name for index, name in pairs)
    if isinstance(names, str) or not is_valid:
        raise FileError(path, f'`names:` must list the class names as strings, got {names!r}.')
    return {int(index): parse_class_name(name) for index, name in pairs}


def _read_class_files(builder: AnnotationBuilder) -> dict[str, dict]:
    directory, result = builder.labels.directory, {}
    for file in directory.list_files('.txt', '.names', '.labels'):
        if file.lower().endswith(_CLASS_NAME_FILES) and not builder.images.find_by_stem(file):
            names = (parse_class_name(name) for _, name in read_lines(directory.get_path(file)))
            result[file] = dict(names=dict(enumerate(names)))
    return result


def _select_source(builder: AnnotationBuilder, sources: dict[str, dict], directory: str) -> dict:
    """Return the settings for the labels in `directory`: a YAML above it, or else the nearest."""

    def rank_source(file: str) -> tuple[bool, int, bool]:
        parent = file.rpartition('/')[0]
        common = posixpath.commonpath([parent, directory])
        is_yaml = file.lower().endswith(('.yaml', '.yml'))
        return is_yaml and common == parent, len(common), is_yaml

    if not sources:
        return dict(names={})
    best_rank = max(map(rank_source, sources))
    first, *others = (file for file in sources if rank_source(file) == best_rank)
    if conflicts := [file for file in others if sources[file]['names'] != sources[first]['names']]:
        cause = f'{first} and {conflicts[0]} list different classes for it. Keep one of them.'
        raise FileError(builder.labels.directory.get_path(directory), cause)
    builder.labels.used_files.update([first, *others])
    builder.declared_classes += sources[first]['names'].values()
    return sources[first]
