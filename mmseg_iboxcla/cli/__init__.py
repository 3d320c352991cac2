"""The `iboxcla` command. Each subcommand imports what it needs, so that `--help` is instant."""

import io
import sys

import typer

from mmseg_iboxcla.cli import data, inference, scoring, training
from mmseg_iboxcla.errors import UserError

app = typer.Typer(
    help='Learn pixel-accurate segmentation from boxes.',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    data.check,
    data.convert,
    training.train,
    inference.predict,
    inference.calibrate,
    inference.label,
    inference.export,
    inference.similarity,
    scoring.score,
    scoring.compare,
    training.demo,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors='backslashreplace')  # Names may not fit the locale.
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f'Error: {error}')
