"""Convert a dataset's labels to COCO JSON."""

from pathlib import Path

from mmseg_iboxcla.annotations.coco_writer import COCO_SIGNATURE, convert_to_coco
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.annotations.validation import validate_headers
from mmseg_iboxcla.errors import FileError, StrPath, raise_if_fatal
from mmseg_iboxcla.fileio.atomic_write import require_replaceable
from mmseg_iboxcla.structures.records import Annotations


def convert_dataset(
    data: StrPath,
    out: StrPath,
    format: str | None = None,
    images: StrPath | None = None,
    columns: str | None = None,
) -> Annotations:
    """Write the labels of all splits to one COCO file.

    Args:
        data: A dataset directory or an annotation file.
        out: The JSON file to write. Only an earlier conversion that is no input is replaced.
        format: The annotation format. By default it is detected.
        images: The image directory, if it differs from the label directory.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The converted annotations, with any warnings in `problems`.
    """
    annotations, out = read_annotations(data, format, images, columns), Path(out)
    raise_if_fatal(validate_headers(annotations))
    for record in annotations.records:
        if record.tags or record.strokes:
            raise FileError(record.source, 'COCO has no tags or scribbles. Train on them directly.')
    inputs = {path for record in annotations.records for path in (record.source, record.image)}
    if out.exists() and any(map(out.samefile, inputs)):
        raise FileError(out, 'this is one of the input files. Choose another --out.')
    require_replaceable(out, COCO_SIGNATURE)
    convert_to_coco(annotations, out)
    return annotations
