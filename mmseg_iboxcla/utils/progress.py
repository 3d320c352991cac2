"""Print progress and problems to standard error, so that results can be piped."""

import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mmseg_iboxcla.errors import Problem


def create_progress_bar(disable: bool = False, transient: bool = False) -> Progress:
    console = Console(stderr=True, markup=False, highlight=False)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    options: dict = dict(disable=disable, transient=transient)
    return Progress(*columns, console=console, refresh_per_second=2, **options)


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, with a progress bar if standard error is a terminal."""
    with create_progress_bar(disable=not sys.stderr.isatty(), transient=True) as bar:
        yield from bar.track(items, total, description=description)


def report_problems(problems: Iterable[Problem], file: TextIO | None = None) -> None:
    for problem in problems:
        print(f'{"Error" if problem.fatal else "Warning"}: {problem}', file=file or sys.stderr)
