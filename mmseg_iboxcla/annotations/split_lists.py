"""Apply the files that list the images of each split, such as `val.txt` or `data.yaml`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.groups import infer_patient_id
from mmseg_iboxcla.annotations.splits import SPLITS, declare_split, infer_split, parse_split_name
from mmseg_iboxcla.annotations.table import (
    IMAGE_COLUMNS,
    SAMPLE_COLUMNS,
    SPLIT_COLUMNS,
    find_column,
    iter_tables,
)
from mmseg_iboxcla.fileio.directory_listing import (
    get_stem,
    get_suffix,
    has_path_suffix,
    normalize_name,
)
from mmseg_iboxcla.fileio.images import IMAGE_SUFFIXES
from mmseg_iboxcla.fileio.text import read_json
from mmseg_iboxcla.structures.records import Split


class _SplitList(NamedTuple):
    file: str
    split: Split
    images: set[str]


class _ImageFinder:
    """Resolve an entry of a list, which names an image or a directory of images."""

    def __init__(self, builder: AnnotationBuilder) -> None:
        self._builder = builder

    @cached_property
    def _by_directory(self) -> dict[str, list[str]]:
        by_directory = defaultdict(list)
        for image in self._builder.images.index.files:
            parts = normalize_name(image).split('/')
            for length in range(1, len(parts)):
                by_directory['/'.join(parts[:length])].append(image)
        return by_directory

    def find_in_directory(self, path: str, file: str) -> list[str]:
        """Return the images below `path`, whose leading components may be stale."""
        name = normalize_name(posixpath.normpath(path.replace('\\', '/')))
        prefix = normalize_name(posixpath.dirname(file))
        while name:
            for candidate in (posixpath.join(prefix, name), name):
                if candidate in self._by_directory:
                    return self._by_directory[candidate]
            name = name.partition('/')[2]
        return []

    @cached_property
    def _by_group(self) -> dict[str, list[str]]:
        by_group = defaultdict(list)
        for image, record in self._builder.records.items():
            groups = record.video, record.patient or infer_patient_id(record.name)
            for name in {*image.split('/')[:-1], *map(posixpath.basename, filter(None, groups))}:
                by_group[normalize_name(name)].append(image)
        return by_group

    def find_images(self, line: str, file: str) -> list[str]:
        """Resolve a line. A flag or a mask path may follow the name of an image or a video."""
        names = list(dict.fromkeys((line, re.split(r'[\s,]', line)[0])))
        for name in names[::-1] if get_suffix(names[-1]) in IMAGE_SUFFIXES else names:
            if len(matches := self._builder.images.index.find(name, label_file=file)) == 1:
                return matches
        groups = (self._by_group.get(normalize_name(name)) for name in names)
        return next(filter(None, groups), None) or self.find_in_directory(line, file)


def apply_split_lists(builder: AnnotationBuilder) -> None:
    """Assign the listed splits. If training images are listed, the unlisted ones are not used."""
    finder, records = _ImageFinder(builder), builder.records
    _apply_split_tables(builder)
    lists = list(_iter_configured_lists(builder, finder))
    lists += _iter_named_lists(builder, finder)
    listed = {s: set().union(*(i.images for i in lists if i.split == s)) for s in SPLITS}
    listed['test'] -= listed['val']  # The test split falls back to the validation split.
    for file, split, images in lists:
        if split != 'train' and images and images == listed['train']:
            cause = f'its {split} images are the training images, so they are not held out.'
            builder.problems.add(file, cause, fatal=False)
            listed[split] -= images
    held_out = listed['val'] | listed['test']
    for file, split, images in lists:
        overlap = images & held_out if split == 'train' else ()
        if overlap and 'val' not in get_stem(file).lower():  # `trainval.txt` overlaps by design.
            cause = f'{len(overlap)} of its training images are also held out, and do not train.'
            builder.problems.add(file, cause, fatal=False)
    for split, images in listed.items():
        for record in (records[image] for image in images if image in records):
            if not record.has_declared_split or record.split == 'train':
                record.split, record.has_declared_split = split, True
    for file, split, images in lists:
        if split == 'train' and not images.isdisjoint(records):
            _remove_unlisted_records(builder, file)


def _remove_unlisted_records(builder: AnnotationBuilder, file: str) -> None:
    """Remove the records that no list names, below the directory that the lists apply to."""
    prefix = file.partition('ImageSets/')[0].rpartition('/')[0] + '/'
    if not any(image.startswith(prefix) for image in builder.records):
        prefix = ''
    unlisted = [i for i, r in builder.records.items() if r.split is None and i.startswith(prefix)]
    if unlisted:
        cause = f'{len(unlisted)} labelled images, such as {unlisted[0]}, are in no split'
        builder.problems.add(file, f'{cause}, and are not used. List them.', fatal=False)
    for image in unlisted:
        del builder.records[image]


def _iter_named_lists(builder: AnnotationBuilder, finder: _ImageFinder) -> Iterator[_SplitList]:
    """Yield the text files that are named after a split, and the lists in `splits.json`."""
    for file in _list_unused_files(builder, '.txt'):
        split = parse_split_name(get_stem(file))
        if split and not builder.images.find_by_stem(file):
            yield _read_list(builder, finder, file, split)
    for file in _list_unused_files(builder, '.json'):
        if 'split' in get_stem(file).lower():
            with builder.problems.catch_errors(file):
                settings = read_json(builder.labels.directory.get_path(file))
                for split, names in _iter_split_entries(settings):
                    yield _resolve_names(builder, finder, file, split, names)


def _list_unused_files(builder: AnnotationBuilder, *suffixes: str) -> list[str]:
    files = builder.labels.directory.list_files(*suffixes)
    return [file for file in files if file not in builder.labels.used_files]


def _apply_split_tables(builder: AnnotationBuilder) -> None:
    """Apply each CSV file without labels that gives the images' split, patient or video."""
    if not (files := _list_unused_files(builder, '.csv', '.tsv')):
        return
    for table in iter_tables(builder, bool):
        has_column = any(find_column(names, table.columns) for names in SAMPLE_COLUMNS[1:])
        file_split = parse_split_name(get_stem(table.file))
        if table.file not in files or not (has_column or file_split):
            continue
        builder.labels.used_files.add(table.file)
        for row in table.rows:
            with builder.problems.catch_errors(table.file, row.line):
                matches = builder.images.index.find(row.get(IMAGE_COLUMNS), table.file)
                if len(matches) != 1 or matches[0] not in builder.records:
                    builder.problems.count_skipped(
                        table.file, 'rows of no labelled image', row.line
                    )
                    continue
                row.declare_split_and_group(record := builder.records[matches[0]])
                if not row.get(SPLIT_COLUMNS):
                    declare_split(record, file_split)


def _read_list(
    builder: AnnotationBuilder, finder: _ImageFinder, file: str, split: Split
) -> _SplitList:
    lines = [line for _, line in builder.labels.read_lines(file)]
    return _resolve_names(builder, finder, file, split, lines)


def _resolve_names(
    builder: AnnotationBuilder, finder: _ImageFinder, file: str, split: Split, names: list[str]
) -> _SplitList:
    builder.labels.used_files.add(file)
    matches = {name: finder.find_images(name, file) for name in names}
    if missing := [line for line, images in matches.items() if not images]:
        cause = f'{len(missing)} of its {len(matches)} lines, such as {missing[0]!r}, name no image'
        builder.problems.add(file, f'{cause}, or several. They are ignored.', fatal=False)
    return _SplitList(file, split, set().union(*matches.values()))


def _iter_configured_lists(
    builder: AnnotationBuilder, finder: _ImageFinder
) -> Iterator[_SplitList]:
    """Yield the directories and list files of `builder.split_settings`, as in YOLO's data.yaml."""
    for file, settings in builder.split_settings.items():
        for split, paths in _iter_split_entries(settings):
            for path in paths:
                if list_file := _find_list_file(builder, path, file):
                    yield _read_list(builder, finder, list_file, split)
                elif images := finder.find_in_directory(path, file):
                    # A split directory that the path does not name, such as `images/val`, stands.
                    named = None, parse_split_name(path.replace('\\', '/')), split
                    yield _SplitList(file, split, {i for i in images if infer_split(i) in named})
                elif split != 'train':
                    cause = f'its {split} path {path!r} has no images here, and is ignored.'
                    builder.problems.add(file, cause, fatal=False)


def _find_list_file(builder: AnnotationBuilder, path: str, settings_file: str) -> str | None:
    """Return the text file that the possibly stale `path` names, nearest to `settings_file`."""
    if get_suffix(path) != '.txt':
        return None
    name = posixpath.normpath(path.replace('\\', '/'))
    files = [f for f in builder.labels.directory.list_files('.txt') if has_path_suffix(f, name)]
    return max(files, key=lambda f: len(posixpath.commonpath([f, settings_file])), default=None)


def _iter_split_entries(settings: Any) -> Iterator[tuple[Split, list[str]]]:
    """Yield the strings under each key that names a split."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if split := parse_split_name(key):
            values = value if isinstance(value, list) else [value]
            names = [str(item) for item in values if isinstance(item, str | int)]
            yield split, [name for name in names if name not in ('', 'null', '~')]
