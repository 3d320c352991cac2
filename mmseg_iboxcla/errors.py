"""Errors that the user can correct. Each states the file, the cause and the remedy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

StrPath = str | PathLike[str]


class UserError(ValueError):
    """Bad input or settings. The command line prints these without a traceback."""


@dataclass(frozen=True)
class Problem:
    """An error in one file, or a warning (`fatal=False`), which does not stop a run."""

    file: str
    message: str
    line: int | None = None
    fatal: bool = True

    def __str__(self) -> str:
        return f'{self.file}{f":{self.line}" if self.line else ""}: {self.message}'

    def build_error(self) -> 'FileError':
        return FileError(self.file, self.message, self.line)


class FileError(UserError):
    """A `Problem` as an exception."""

    def __init__(self, file: StrPath, message: str, line: int | None = None) -> None:
        self.problem = Problem(str(file), message, line)
        super().__init__(str(self.problem))

    def __reduce__(self) -> tuple[type, tuple]:
        return FileError, (self.problem.file, self.problem.message, self.problem.line)


def raise_if_fatal(problems: Sequence[Problem], max_count: int = 20) -> None:
    """Raise one error that lists the fatal problems, if there are any."""
    lines = [str(problem) for problem in problems if problem.fatal]
    if len(lines) > max_count:
        lines[max_count:] = [f'... and {len(lines) - max_count} more problems.']
    if lines:
        raise UserError('\n'.join(lines))


def summarize_problems(problems: Sequence[Problem], max_count: int = 20) -> list[Problem]:
    """Merge the problems that share a message, and count those beyond `max_count` messages."""
    groups: dict[str, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem.message, []).append(problem)
    summary = [
        replace(first, message=f'{first.message} The same applies to {len(rest)} more.')
        if rest
        else first
        for first, *rest in groups.values()
    ]
    if omitted := [problem for group in list(groups.values())[max_count:] for problem in group]:
        message = f'{len(omitted)} more problems start here. `iboxcla check` lists them all.'
        summary[max_count:] = [replace(omitted[0], message=message)]
    return summary
