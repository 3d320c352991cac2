"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(help='A dataset directory, or an annotation file.')]
Format = Annotated[str | None, Option(help='The annotation format, if detection is ambiguous.')]
Images = Annotated[Path | None, Option(help='The image directory, if separate from the labels.')]
Columns = Annotated[
    str | None,
    Option(help="The headings of a CSV file's columns, as in image=patientId,class=Target."),
]
Json = Annotated[bool, Option('--json', help='Print JSON.')]
