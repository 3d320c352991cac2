"""`iboxcla calibrate`: choose a model's confidence threshold on other data."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmseg_iboxcla.annotations.classes import build_class_to_index
from mmseg_iboxcla.annotations.labels import get_boxes
from mmseg_iboxcla.annotations.splits import select_split
from mmseg_iboxcla.datasets.sources import read_sources
from mmseg_iboxcla.errors import FileError, StrPath, raise_if_fatal
from mmseg_iboxcla.fileio.images import read_header, read_image
from mmseg_iboxcla.fileio.model_file import read_model_file, write_model_file
from mmseg_iboxcla.inference.predictor import Predictor
from mmseg_iboxcla.models.utils.calibration import (
    Calibration,
    ImageConfidences,
    choose_threshold,
    collect_confidences,
)
from mmseg_iboxcla.structures.records import Annotations, Record
from mmseg_iboxcla.utils.concurrency import map_in_threads
from mmseg_iboxcla.utils.progress import report_problems, track_progress

_THRESHOLD_KEY = 'presence_head.threshold'


def calibrate_model(
    model: StrPath,
    data: StrPath,
    out: StrPath,
    negatives: Sequence[StrPath] = (),
    format: str | None = None,
    images: StrPath | None = None,
    device: str | None = None,
    columns: str | None = None,
) -> Calibration:
    """Write a copy of `model` whose threshold is calibrated on `data`.

    Args:
        model: A `.safetensors` model with a `ConfidenceHead`.
        data: Boxes or masks that the model did not train on. A validation split is preferred.
        out: The new model file. It must not exist.
        negatives: Directories of images with no object.
        format: The annotation format. By default it is detected.
        images: The image directory, if it differs from the label directory.
        device: A PyTorch device. By default CUDA, if there is one.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The threshold, and a description of how it was chosen.
    """
    if Path(out).suffix != '.safetensors':
        raise FileError(out, 'the name must end in .safetensors. Choose another --out.')
    if Path(out).exists():
        raise FileError(out, 'this would be overwritten. Choose another --out.')
    spec, weights = read_model_file(model)
    if _THRESHOLD_KEY not in weights:
        cause = 'this model has no ConfidenceHead to calibrate.'
        raise FileError(model, f'{cause} Train one with the fast, best or realtime recipe.')
    sources = read_sources([data], negatives, (), format, images, columns)
    problems = [problem for source in sources for problem in source.problems]
    raise_if_fatal(problems)
    report_problems(problems)
    predictor = Predictor(model, device)
    confidences = [image for source in sources for image in _iter_confidences(predictor, source)]
    calibration = choose_threshold(confidences)
    weights[_THRESHOLD_KEY].fill_(calibration.threshold)
    spec.model.get('test_cfg', {}).pop('presence', None)  # It would override the threshold.
    write_model_file(out, spec, weights)
    return calibration


def _iter_confidences(predictor: Predictor, source: Annotations) -> Iterator[ImageConfidences]:
    class_to_index = build_class_to_index(source, predictor.spec.classes[1:])

    def read_sample(record: Record) -> tuple[tuple, np.ndarray]:
        if record.tags or record.strokes:
            raise FileError(record.image, 'this image has no boxes. Draw them, or leave it out.')
        boxes = get_boxes(record, read_header(record.image), class_to_index)
        return boxes, read_image(record.image, predictor.spec.bit_depth)

    records = select_split(source.records, 'val', holdout=0)
    results = predictor.stream(map_in_threads(read_sample, records))
    for (boxes, labels), image, prediction in track_progress(results, 'Calibrating', len(records)):
        assert prediction.raw_logits is not None
        assert prediction.confidence is not None
        yield collect_confidences(
            prediction.raw_logits, prediction.confidence, boxes, labels, image.shape
        )
