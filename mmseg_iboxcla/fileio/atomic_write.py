"""Write files atomically, so that an interruption never leaves a truncated file."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from mmseg_iboxcla.errors import FileError, StrPath


def compute_digest(path: StrPath) -> str:
    """Return the first 16 hexadecimal digits of the file's SHA-256."""
    with open(path, 'rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()[:16]


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that names no file, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename is not None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def write_atomically(path: StrPath, shared: bool = False) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    `shared` makes the temporary name unique, for concurrent writers such as a cache's. Otherwise
    the name is fixed, so that the next write removes the remains of a killed one.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f'.partial-{uuid4().hex if shared else ""}{path.name}')
    try:
        with name_write_errors(path):
            yield temporary_path
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def require_replaceable(path: StrPath, signature: bytes) -> None:
    """Raise if `path` has content whose start does not match `signature`, a regular expression."""
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, 'rb') as file:
            if not re.match(signature, file.read(1024), re.DOTALL):
                cause = 'this is not an earlier output of this command, and would be overwritten.'
                raise FileError(path, f'{cause} Choose another path, or delete the file.')


@contextmanager
def write_new_file(path: StrPath, overwrite: bool = False) -> Iterator[Path]:
    """Write atomically, and raise if `path` exists with other content, unless `overwrite`."""
    with write_atomically(path, shared=True) as temporary_path:
        yield temporary_path
        is_protected = not overwrite and os.path.exists(path)
        if is_protected and compute_digest(path) != compute_digest(temporary_path):
            cause = 'this would be overwritten.'
            raise FileError(path, f'{cause} Choose another --out, or pass --overwrite.')


def write_bytes(path: StrPath, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: StrPath, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding='utf-8', errors='replace', newline='')


@contextmanager
def lock_directory(directory: StrPath, option: str = '--out') -> Iterator[None]:
    """Create `directory` and lock it for the block. Raise if another command holds the lock.

    The operating system releases the lock when its process dies, so it is never stale.
    """
    Path(directory).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(Path(directory, '.lock')).acquire(blocking=False)
    except Timeout as error:
        cause = 'another command is writing to this directory.'
        raise FileError(directory, f'{cause} Wait for it, or choose another {option}.') from error
    with lock:
        yield
