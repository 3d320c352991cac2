"""Parse the sources of a dataset, once per run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from operator import call

from mmseg_iboxcla.annotations.reader import read_annotations, read_image_directory
from mmseg_iboxcla.errors import StrPath
from mmseg_iboxcla.structures.records import Annotations

_call_reader: ContextVar[Callable[..., Annotations]] = ContextVar('call_reader')


@contextmanager
def cache_sources() -> Iterator[None]:
    """Parse each source at most once inside this context. Nested contexts share one cache."""
    token = _call_reader.set(_call_reader.get(cache(call)))
    try:
        yield
    finally:
        _call_reader.reset(token)


def read_sources(
    data: Iterable[StrPath],
    negatives: Iterable[StrPath] = (),
    unlabelled: Iterable[StrPath] = (),
    format: str | None = None,
    images: StrPath | None = None,
    columns: str | None = None,
) -> list[Annotations]:
    """Read the labelled, negative and unlabelled sources, in this order."""
    call_reader = _call_reader.get(call)
    return [
        *(call_reader(read_annotations, path, format, images, columns) for path in data),
        *(call_reader(read_image_directory, path, True) for path in negatives),
        *(call_reader(read_image_directory, path, False) for path in unlabelled),
    ]
