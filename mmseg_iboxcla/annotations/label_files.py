"""List, sample and parse the label files of a dataset."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mmseg_iboxcla.annotations.matching import ImageMatcher
from mmseg_iboxcla.annotations.problems import ProblemCollector
from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, get_stem, normalize_name
from mmseg_iboxcla.fileio.text import read_head, read_json, read_lines, read_xml
from mmseg_iboxcla.structures.records import Box

Predicate = Callable[[Any], bool]

_PARSERS: dict[str, Callable[[str], Any]] = {'.json': read_json, '.xml': read_xml}
_ANNOTATION_SUFFIXES = (
    *('.json', '.jsonl', '.ndjson', '.geojson', '.xml', '.txt', '.csv', '.tsv', '.xls', '.xlsx'),
    *('.ods', '.parquet', '.mat', '.npy', '.npz', '.pkl', '.h5', '.roi', '.yaml', '.yml'),
)
_SAMPLE_FILE_COUNT = 24
_NUMERIC_LINE = re.compile(r'\S+(?:\s+-?[\d.]+){4,}|\d+')
_NON_LABEL_STEM = re.compile(r'classes|labels|(?:train|val|test)\w*|.*_(?:train|val|test)\w*')
_NON_DATA_FILE = re.compile(
    r'(?:^|/)(?:(?:readme|licen[cs]e)[^/]*|thumbs\.db|desktop\.ini|[^/]*\.cache)$', re.IGNORECASE
)


def sample_files(files: list[str]) -> list[str]:
    """Return an evenly spaced sample, for format detection."""
    return files[:: len(files) // _SAMPLE_FILE_COUNT + 1]


@dataclass
class LabelFiles:
    """The label files in `directory`, or only `selected_file` if the user passed a file.

    Attributes:
        columns: The heading of each CSV column role that the user named.
        detection_problems: Parse errors to report if no format is detected.
        used_files: The files that a reader has consumed. The others are reported.
    """

    directory: DirectoryListing
    selected_file: str | None
    images: ImageMatcher
    problems: ProblemCollector
    columns: dict[str, str] = field(default_factory=dict)
    detection_problems: list[Problem] = field(default_factory=list)
    used_files: set[str] = field(default_factory=set)
    _documents: dict[str, Any] = field(default_factory=dict)

    def list_files(self, *suffixes: str) -> list[str]:
        files = self.directory.list_files(*suffixes)
        return [file for file in files if self.selected_file in (None, file)]

    def read_lines(self, file: str) -> list[tuple[int, str]]:
        self.used_files.add(file)
        return read_lines(self.directory.get_path(file))

    def _peek_first_line(self, file: str) -> str:
        lines = map(str.strip, read_head(self.directory.get_path(file)).splitlines())
        return next((line for line in lines if line and not line.startswith('#')), '')

    def find_unused_files(self) -> list[str]:
        """Return the files that nothing has consumed, other than images and documentation."""
        images = set(map(self.images.directory.get_path, self.images.index.files))
        files = set(self.directory.iter_files()) - self.used_files
        files = {file for file in files if self.directory.get_path(file) not in images}
        return sorted(file for file in files if not _NON_DATA_FILE.search(file))

    def find_unrecognized_files(self) -> list[str]:
        """Return the files that could contain annotations, other than lists of a split's images."""
        files = self.list_files(*_ANNOTATION_SUFFIXES)
        return [
            file
            for file in files
            if not _NON_DATA_FILE.search(file)
            and not (file.endswith('.txt') and _NON_LABEL_STEM.fullmatch(get_stem(file).lower()))
        ]

    def has_document(self, suffix: str, predicate: Predicate) -> bool:
        """Return whether any sampled JSON or XML file satisfies `predicate`."""
        files = sample_files(self.list_files(suffix))
        for file in (file for file in files if file not in self._documents):
            try:
                self._documents[file] = _PARSERS[suffix](self.directory.get_path(file))
            except FileError as error:
                self._documents[file] = None
                self.detection_problems.append(error.problem)
        return any(predicate(self._documents[f]) for f in files if self._documents[f] is not None)

    def iter_documents(self, suffix: str, predicate: Predicate) -> Iterator[tuple[str, Any]]:
        """Yield the JSON or XML files that satisfy `predicate`, and record parse errors."""
        for file in self.list_files(suffix):
            document = self._documents.pop(file, None)
            if document is None:
                try:
                    document = _PARSERS[suffix](self.directory.get_path(file))
                except FileError as error:
                    self.used_files.add(file)
                    self.problems.add_failure(file, error.problem)
            if document is not None and predicate(document):
                self.used_files.add(file)
                yield file, document

    @cached_property
    def text_files(self) -> list[str]:
        """The per-image text files, excluding notes, class lists and split lists."""
        files = self.list_files('.txt') or self.directory.list_files('.txt')
        return [file for file in files if self.images.find_by_stem(file) or self._is_label(file)]

    def _is_label(self, file: str) -> bool:
        if _NON_LABEL_STEM.fullmatch(normalize_name(get_stem(file))):
            return False
        return bool(_NUMERIC_LINE.fullmatch(self._peek_first_line(file)))

    @cached_property
    def first_lines(self) -> list[str]:
        """The first line of each sampled file of `text_files`, for format detection."""
        files = sample_files(self.text_files) if self.list_files('.txt') else []
        return [line for file in files if (line := self._peek_first_line(file))]

    def parse_boxes(
        self, file: str, parse_box: Callable[[str], Box], lines: list[tuple[int, str]] | None = None
    ) -> tuple[Box, ...]:
        """Parse one box from each of `lines`, which default to all lines of `file`."""
        boxes = []
        for line, text in self.read_lines(file) if lines is None else lines:
            with self.problems.catch_errors(file, line):
                boxes.append(parse_box(text)._replace(line=line))
        return tuple(boxes)
