"""Run work in threads, preserving order and bounding memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat, takewhile

DEFAULT_WORKER_COUNT = min(8, os.cpu_count() or 1)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int = DEFAULT_WORKER_COUNT,
    buffer_size: int = 8,
) -> Generator[Result]:
    """Apply `function` in threads, at most `buffer_size` items ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > buffer_size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Prefetch from `items` in a background thread."""
    steps = map_in_threads(lambda source: list(islice(source, 1)), repeat(items), workers=1)
    return (step[0] for step in takewhile(bool, steps))
