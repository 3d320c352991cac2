"""The `label` command: convert boxes to masks, with SAM or a trained model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_iboxcla.annotations.classes import build_class_to_index, build_metainfo
from mmseg_iboxcla.annotations.coco_writer import build_image_entry, build_mask_entry, write_coco
from mmseg_iboxcla.annotations.labels import get_boxes
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.errors import FileError, Problem, StrPath, UserError, raise_if_fatal
from mmseg_iboxcla.fileio.csv_writer import CsvWriter
from mmseg_iboxcla.fileio.images import find_bit_depth, read_header, read_image
from mmseg_iboxcla.fileio.output_directory import (
    OutputDirectory,
    Task,
    create_task,
    open_output_directory,
)
from mmseg_iboxcla.fileio.png import encode_mask, encode_png
from mmseg_iboxcla.inference.prediction import Prediction
from mmseg_iboxcla.inference.predictor import Predictor
from mmseg_iboxcla.prior.box_masks import compose_class_mask
from mmseg_iboxcla.structures.geometry import round_boxes
from mmseg_iboxcla.structures.records import Annotations, Palette, Record
from mmseg_iboxcla.utils.concurrency import map_in_threads
from mmseg_iboxcla.utils.progress import track_progress
from mmseg_iboxcla.visualization.drawing import draw_boxes, draw_overlay

_OUTPUTS = ('masks', 'overlays', 'annotations.json', 'review.csv')


class LabelSummary(NamedTuple):
    """The number of labeled images, of which `reused_count` by an earlier call, and problems."""

    image_count: int
    problems: list[Problem]
    reused_count: int


class _BoxSample(NamedTuple):
    task: Task
    image_entry: dict
    boxes: np.ndarray
    labels: np.ndarray


_BoxSamples = Iterable[tuple[_BoxSample, np.ndarray]]
_LabeledSample = tuple[_BoxSample, np.ndarray, Iterable[np.ndarray]]


class _Labeler(NamedTuple):
    """`run` adds a probability map per box to each sample and image. Class 0 is the background."""

    classes: Sequence[str]
    palette: Palette
    run: Callable[[_BoxSamples], Iterator[_LabeledSample]]
    settings: dict
    bit_depth: int | None


def label_boxes(
    data: StrPath,
    out: StrPath,
    model: StrPath | None = None,
    sam: str | None = None,
    format: str | None = None,
    images: StrPath | None = None,
    device: str | None = None,
    columns: str | None = None,
) -> LabelSummary:
    """Write `masks/`, `overlays/`, `annotations.json` and `review.csv` for a dataset of boxes.

    Images that an earlier call labeled are skipped, and an edited file is never overwritten.

    Args:
        data: A dataset directory, or an annotation file.
        out: The output directory.
        model: A `.safetensors` or `.onnx` model. By default SAM is used instead.
        sam: The name or directory of a SAM 2 model. Defaults to SAM 2.1 tiny.
        format: The annotation format. By default it is detected.
        images: The image directory, if it differs from the label directory.
        device: A PyTorch device. Defaults to CUDA if it is available.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The number of labeled images, with the dataset's warnings and the skipped images.
    """
    if model and sam:
        raise UserError(f'Give either --model or --sam; got both, {model} and {sam}.')
    annotations = read_annotations(data, format, images, columns)
    raise_if_fatal(annotations.problems)
    labeler = _load_model(Path(model), device) if model else _load_sam(sam, device, annotations)
    return _write_dataset(annotations, labeler, Path(out))


def _load_model(model: Path, device: str | None) -> _Labeler:
    predictor = Predictor(model, device)
    spec = predictor.spec
    if not spec.has_background:
        raise UserError('This model has no background, so it cannot find objects in boxes.')
    temperature = (spec.model.get('test_cfg') or {}).get('temperature', 1.0)

    def crop_probabilities(sample: _BoxSample, prediction: Prediction) -> Iterator[np.ndarray]:
        """Yield each box's crop lazily, so that the writer threads compute the probabilities."""
        # A box implies that its object is present, so the confidence threshold does not apply.
        if prediction.raw_logits is None and spec.model.get('presence_head'):
            raise FileError(model, 'this export has no raw_logits output. Export the model again.')
        logits = prediction.logits if prediction.raw_logits is None else prediction.raw_logits
        boxes = round_boxes(sample.boxes, prediction.shape)
        windows = [np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes]
        unsuppressed = replace(prediction, logits=logits * temperature)
        yield from unsuppressed.crop_probabilities(windows, sample.labels.tolist())

    def predict_boxes(samples: _BoxSamples) -> Iterator[_LabeledSample]:
        for sample, image, prediction in predictor.stream(samples):
            yield sample, image, crop_probabilities(sample, prediction)

    return _Labeler(spec.classes, spec.palette, predict_boxes, predictor.settings, spec.bit_depth)


def _load_sam(name: str | None, device: str | None, annotations: Annotations) -> _Labeler:
    from mmseg_iboxcla.prior.sam import DEFAULT_SAM_MODEL, BoxPrompter  # Imports torch.

    prompter = BoxPrompter(name or DEFAULT_SAM_MODEL, device=device)
    metainfo = build_metainfo([annotations], has_background=True)

    def predict_boxes(samples: _BoxSamples) -> Iterator[_LabeledSample]:
        for sample, image in samples:
            yield sample, image, list(prompter(image, sample.boxes))

    bit_depth = find_bit_depth(record.image for record in annotations.records)
    settings = dict(model=name or DEFAULT_SAM_MODEL, bit_depth=bit_depth)
    return _Labeler(metainfo['classes'], metainfo['palette'], predict_boxes, settings, bit_depth)


def _write_dataset(annotations: Annotations, labeler: _Labeler, out: Path) -> LabelSummary:
    classes, records, problems = labeler.classes[1:], annotations.records, [*annotations.problems]
    class_to_index = build_class_to_index(annotations, classes)
    sources = {Path(path).resolve() for record in records for path in (record.image, record.source)}
    if any(path.is_relative_to(out.resolve()) for path in sources):
        raise FileError(out, 'this directory contains the input data. Choose another --out.')
    reused_names: list[str] = []
    labeled_count = 0

    def read_sample(record: Record) -> tuple[_BoxSample, np.ndarray] | None:
        try:
            if record.tags or record.strokes:
                raise FileError(record.image, 'this image has no boxes. Draw them, or omit it.')
            boxes, labels = get_boxes(record, read_header(record.image), class_to_index)
            entry = build_image_entry(record, annotations.root)
            inputs = entry, boxes.tolist(), labels.tolist()
            task = create_task(record.name, record.name, Path(record.image), [*_OUTPUTS], inputs)
            if directory.start_task(task):
                image = read_image(record.image, labeler.bit_depth)
                return _BoxSample(task, entry, boxes, labels), image
            reused_names.append(record.name)
            if directory.is_edited(mask_file := f'masks/{record.name}.png'):
                message = 'your edit is kept. annotations.json has the mask before the edit.'
                problems.append(Problem(str(out / mask_file), message, fatal=False))
        except FileError as error:
            problems.append(error.problem)
        return None

    def write_sample(labeled: _LabeledSample) -> tuple[_BoxSample, list[dict]]:
        return labeled[0], _write_image(*labeled, labeler.palette, directory)

    # The paths in `annotations.json` are relative to one root.
    root = str(Path(annotations.root).resolve())
    settings = dict(command='label', **labeler.settings, classes=list(classes), data=root)
    with open_output_directory(out, _OUTPUTS, settings) as directory:
        samples = track_progress(map_in_threads(read_sample, records), 'Labeling', len(records))
        try:
            for sample, objects in map_in_threads(write_sample, labeler.run(filter(None, samples))):
                directory.add_rows(sample.task, (sample.image_entry, objects))
                directory.finish_task(sample.task)
                labeled_count += 1
        finally:  # After an interruption too, the tables list every finished image.
            _write_tables(directory, classes)
    image_count = labeled_count + len(reused_names)
    return LabelSummary(image_count, problems + directory.problems, len(reused_names))


def _write_tables(directory: OutputDirectory, classes: Sequence[str]) -> None:
    entries = sorted(directory.iter_rows(), key=lambda entry: entry[0]['file_name'])
    if not entries:
        return
    with directory.write_file('annotations.json') as path:
        write_coco(path, classes, entries)
    rows = []
    for image, objects in entries:
        certainty = min((item['score'] for item in objects), default=1.0)
        rows.append(dict(image=image['file_name'], certainty=certainty, boxes=len(objects)))
    rows.sort(key=lambda row: row['certainty'])
    with (
        directory.write_file('review.csv') as path,
        path.open('w', newline='', encoding='utf-8', errors='replace') as file,
    ):
        CsvWriter(file, ('image', 'certainty', 'boxes')).write(rows)


def _write_image(
    sample: _BoxSample,
    image: np.ndarray,
    maps: Iterable[np.ndarray],
    palette: Palette,
    directory: OutputDirectory,
) -> list[dict]:
    """Write the mask and its overlay, and return each box's COCO entry."""
    task, _, boxes, labels = sample
    mask, box_masks = compose_class_mask(maps, boxes, labels, image.shape)
    directory.write_bytes(f'masks/{task.name}.png', encode_mask(mask, palette), task)
    overlay = draw_boxes(draw_overlay(image, mask, palette), boxes, labels, palette)
    directory.write_bytes(f'overlays/{task.name}.png', encode_png(overlay), task)
    return [
        build_mask_entry(box, label, inside, mask.shape) | dict(score=round(certainty, 4))
        for box, label, (inside, certainty) in zip(boxes, labels, box_masks, strict=True)
    ]
