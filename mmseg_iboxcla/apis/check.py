"""Validate a dataset and draw its labels."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.annotations.validation import ValidationReport, validate_dataset
from mmseg_iboxcla.errors import StrPath
from mmseg_iboxcla.fileio.atomic_write import require_replaceable, write_atomically
from mmseg_iboxcla.structures.records import IGNORE_INDEX
from mmseg_iboxcla.visualization.contact_sheet import draw_contact_sheet

_SHEET_SIGNATURE = 'iboxcla check'


def check_dataset(
    data: StrPath,
    format: str | None = None,
    images: StrPath | None = None,
    sheet: StrPath = '',
    columns: str | None = None,
) -> ValidationReport:
    """Decode every image and label of a dataset, and write a contact sheet.

    Args:
        data: A dataset directory or an annotation file.
        format: The annotation format. By default it is detected.
        images: The image directory, if it differs from the label directory.
        sheet: The path of the contact sheet. Defaults to `work_dirs/check/NAME.png`.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The statistics and all problems. Its `sheet` is `None` if no image is readable.
    """
    require_replaceable(sheet, rb'\x89PNG.*' + _SHEET_SIGNATURE.encode())
    annotations = read_annotations(data, format, images, columns)
    report = validate_dataset(annotations)
    is_drawable = len(annotations.classes) < IGNORE_INDEX
    if is_drawable and (pixels := draw_contact_sheet(annotations)) is not None:
        report.sheet = str(sheet or Path('work_dirs/check', f'{Path(data).absolute().stem}.png'))
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text('Software', _SHEET_SIGNATURE)
        with write_atomically(report.sheet) as temporary_path:
            Image.fromarray(pixels).save(temporary_path, 'PNG', pnginfo=metadata, compress_level=1)
    return report
