"""Collect the problems of a dataset, so that one run reports all of them."""

import csv
import dataclasses
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, get_sample_id, normalize_name


class ProblemCollector(list[Problem]):
    """A list of problems whose methods take paths relative to the `labels` directory."""

    def __init__(self, labels: DirectoryListing) -> None:
        self._labels = labels
        self._failed_ids: set[str] = set()
        self._skipped_counts = Counter[str]()
        self._skipped_indices: dict[str, int] = {}

    def add(self, file: str, message: str, line: int | None = None, fatal: bool = True) -> None:
        self.append(Problem(os.path.join(self._labels.root, file), message, line, fatal))

    def count_skipped(self, file: str, description: str, line: int | None = None) -> None:
        """Count unused input in one warning per `description`, located at its first occurrence."""
        if (index := self._skipped_indices.setdefault(description, len(self))) == len(self):
            self.add(file, '', line, fatal=False)
        self._skipped_counts[description] += 1
        message = f'{description}: {self._skipped_counts[description]} not used, the first here.'
        self[index] = dataclasses.replace(self[index], message=message)

    @contextmanager
    def catch_errors(self, file: str, line: int | None = None, context: str = '') -> Iterator[None]:
        """Record a parse error in the block as a problem of `file`, and suppress it."""
        try:
            yield
        except FileError as error:
            self.add_failure(file, error.problem)
        except (ValueError, KeyError, TypeError, IndexError, AttributeError, csv.Error) as error:
            cause = f'the field {error} is missing' if isinstance(error, KeyError) else str(error)
            prefix = f'{context}: ' if context else ''
            message = f'{prefix}{cause}. Correct the label file.'
            self.add_failure(file, Problem(self._labels.get_path(file), message, line))

    def add_failure(self, file: str, problem: Problem) -> None:
        if not self or self[-1] != problem:
            self.append(problem)
        self._failed_ids.add(normalize_name(get_sample_id(file)))

    def has_failed_label(self, image: str) -> bool:
        return normalize_name(get_sample_id(image)) in self._failed_ids
