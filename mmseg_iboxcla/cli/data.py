"""`iboxcla check` and `iboxcla convert`."""

import dataclasses
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from mmseg_iboxcla.cli.options import Columns, Data, Format, Images, Json
from mmseg_iboxcla.utils.progress import report_problems


class OutputFormat(StrEnum):
    coco = 'coco'


def check(
    data: Data,
    format: Format = None,
    images: Images = None,
    columns: Columns = None,
    sheet: Annotated[
        Path | None, Option(help='The contact sheet.', show_default='work_dirs/check/NAME.png')
    ] = None,
    as_json: Json = False,
) -> None:
    """Validate a dataset, print its statistics and problems, and draw a contact sheet."""
    from mmseg_iboxcla.apis.check import check_dataset

    report = check_dataset(data, format, images, sheet or '', columns)
    summary = dataclasses.asdict(report)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        for key, value in (summary | dict(problems=len(report.problems))).items():
            text = ', '.join(f'{k} {v}' for k, v in value.items()) if type(value) is dict else value
            print(f'{key.replace("_", " ").capitalize():<11} {text if text != "" else "none"}')
        report_problems(report.problems, sys.stdout)
    raise Exit(int(any(problem.fatal for problem in report.problems)))


def convert(
    data: Data,
    out: Annotated[Path, Option(help='The file to write.')],
    to: Annotated[OutputFormat, Option(help='The output format.')] = OutputFormat.coco,
    format: Format = None,
    images: Images = None,
    columns: Columns = None,
) -> None:
    """Convert the labels of all splits to one COCO file."""
    from mmseg_iboxcla.apis.convert import convert_dataset

    annotations = convert_dataset(data, out, format, images, columns)
    report_problems(annotations.problems)
    print(f'Wrote {len(annotations.records)} images to {out}, relative to {annotations.root}')
