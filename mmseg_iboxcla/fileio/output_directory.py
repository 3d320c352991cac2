"""An output directory that commands can add to, resume and never corrupt.

A hidden journal, in JSON lines, records the settings, the digest of each file before it is renamed
into the directory, and the table rows of each input. A file with another digest is the user's.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.atomic_write import (
    compute_digest,
    lock_directory,
    name_write_errors,
    write_atomically,
    write_text,
)

JOURNAL_NAME = '.journal.jsonl'


@dataclass
class Task:
    """One attempt to process one input.

    Attributes:
        key: The input's name in the tables.
        name: The stem of its outputs.
        source: Its absolute path.
        digest: A digest of all of the input that its outputs depend on.
        kinds: The subdirectories and tables in which its outputs are complete.
    """

    key: str
    name: str
    source: str
    digest: str
    kinds: list[str]
    id: str = field(default_factory=lambda: uuid4().hex)


def create_task(key: str, name: str, source: Path, kinds: list[str], labels: Any = None) -> Task:
    """Create the task of the file `source`. `labels` is JSON data that its outputs depend on."""
    try:
        digest = compute_digest(source)
    except OSError as error:
        raise FileError(source, f'the file cannot be read ({error.strerror}). Check it.') from error
    digest += f'{zlib.crc32(json.dumps(labels).encode()):08x}'
    return Task(key, name, str(source.resolve()), digest, kinds)


class _KeepExistingFile(Exception):
    """Cancel an atomic write."""


class OutputDirectory:
    """The journal of a locked directory, from `open_output_directory`. It is thread-safe.

    Attributes:
        tasks: The last finished task of each key.
        problems: The files that were not updated, because the user changed them.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._journal_path, self._lock = path, path / JOURNAL_NAME, Lock()
        self.settings: dict[str, Any] = {}
        self.tasks: dict[str, Task] = {}
        self.problems: list[Problem] = []
        self._files_by_key: dict[str | None, set[str]] = defaultdict(set)
        self._digests_by_file: dict[str, set[str]] = defaultdict(set)
        for record in self._read_records():
            self._apply_record(record)

    def _read_records(self) -> Iterator[dict]:
        with self._journal_path.open('rb') as file:
            for line in file:
                with suppress(ValueError):  # An interrupted write leaves an incomplete line.
                    yield json.loads(line)

    def _apply_record(self, record: dict) -> None:
        match record:
            case {'settings': settings}:
                self.settings = settings
            case {'finished': task}:
                self.tasks[task['key']] = Task(**task)
            case {'discarded': key}:
                self.tasks.pop(key, None)
                self._files_by_key.pop(key, None)
            case {'file': file, 'key': key, 'digest': digest}:
                self._files_by_key[key].add(file)
                self._digests_by_file[file].add(digest)

    def _append_record(self, **record: Any) -> None:
        with self._lock, name_write_errors(self._journal_path):
            with self._journal_path.open('a') as file:
                file.write(f'\n{json.dumps(record)}')
            self._apply_record(record)

    def is_edited(self, file: str) -> bool:
        """Return whether `file` exists with content that was not written through the journal."""
        path = self.path / file
        return path.exists() and compute_digest(path) not in self._digests_by_file[file]

    def start_task(self, task: Task) -> bool:
        """Return whether `task` has to run. If its input changed, remove the outdated outputs."""
        previous, files = self.tasks.get(task.key), self._files_by_key[task.key]
        if previous and previous.digest == task.digest:
            required = (file for file in files if file.partition('/')[0] in task.kinds)
            has_files = all((self.path / file).exists() for file in required)
            return not (has_files and set(task.kinds) <= set(previous.kinds))
        if previous and previous.source != task.source:
            cause = f'{self.path} has the results of {previous.source} under the same name.'
            raise FileError(task.source, f'{cause} Rename the file, or choose another --out.')
        for file in files:
            if not self.is_edited(file):
                (self.path / file).unlink(missing_ok=True)
        if previous or files:
            self._append_record(discarded=task.key)
        return True

    def add_rows(self, task: Task, rows: Any) -> None:
        """Store JSON data, which `iter_rows` yields once `task` has finished."""
        self._append_record(task=task.id, rows=rows)

    def finish_task(self, task: Task) -> None:
        self._append_record(finished=asdict(task))

    def iter_rows(self) -> Iterator[Any]:
        """Yield the data of every finished task, including those of earlier commands."""
        ids = {task.id for task in self.tasks.values()}
        return (record['rows'] for record in self._read_records() if record.get('task') in ids)

    @contextmanager
    def write_file(self, file: str, task: Task | None = None) -> Iterator[Path]:
        """Yield a temporary path, and rename it to `file` unless the user has edited that."""
        with suppress(_KeepExistingFile), write_atomically(self.path / file) as temporary_path:
            yield temporary_path
            digest = compute_digest(temporary_path)
            if self.is_edited(file):
                if digest not in self._digests_by_file[file]:
                    cause = 'this file has your changes, so it was not updated.'
                    remedy = 'Rename or delete it, and run the command again.'
                    self.problems.append(Problem(str(self.path / file), f'{cause} {remedy}'))
                    self._append_record(file=file, key=task and task.key, digest='')
                raise _KeepExistingFile
            self._append_record(file=file, key=task and task.key, digest=digest)

    def write_bytes(self, file: str, content: bytes, task: Task) -> None:
        with self.write_file(file, task) as temporary_path:
            temporary_path.write_bytes(content)


@contextmanager
def open_output_directory(
    path: Path, outputs: Iterable[str], settings: Mapping[str, Any]
) -> Iterator[OutputDirectory]:
    """Lock `path`, and raise if any of `outputs` exists but was not written with `settings`."""
    existing = [path / name for name in outputs if (path / name).exists()]
    journal_path, settings = path / JOURNAL_NAME, json.loads(json.dumps(settings))
    if existing and not journal_path.exists():
        raise FileError(min(existing), 'this would be overwritten. Choose another --out.')
    with lock_directory(path):
        journal_path.touch()
        directory = OutputDirectory(path)
        if differences := [
            f'{key} was {directory.settings.get(key)} and is now {settings.get(key)}'
            for key in directory.settings | settings
            if directory.settings.get(key) != settings.get(key)
        ]:
            if existing:
                cause = f'this directory has the results of other settings: {differences[0]}.'
                raise FileError(path, f'{cause} Choose another --out, or delete the directory.')
            write_text(journal_path, json.dumps(dict(settings=settings)))
            directory = OutputDirectory(path)
        yield directory
