"""Validate a dataset and report all of its problems together. `check` and `train` share this."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import batched, chain

import numpy as np

from mmseg_iboxcla.annotations import labels as label_io
from mmseg_iboxcla.annotations.classes import merge_classes
from mmseg_iboxcla.annotations.partition import Partition
from mmseg_iboxcla.annotations.splits import DEFAULT_HOLDOUT
from mmseg_iboxcla.errors import FileError, Problem, UserError
from mmseg_iboxcla.fileio.directory_listing import normalize_name
from mmseg_iboxcla.fileio.images import ImageHeader, read_header, read_thumbnail
from mmseg_iboxcla.structures.records import IGNORE_INDEX, Annotations, Record
from mmseg_iboxcla.utils.concurrency import map_in_threads
from mmseg_iboxcla.utils.progress import track_progress

_BATCH_SIZE = 32  # One task for each small image would cost as much as decoding it.

NO_TRAINING_IMAGE = 'all images are in validation or test splits. To train on one, pass its path.'
NO_HOLDOUT = 'one image, video or patient cannot both train and validate. Add more, or pass --val.'


@contextmanager
def _collect_problems(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        problems.append(error.problem)


def _check_header(record: Record, problems: list[Problem]) -> ImageHeader | None:
    """Append the problems that the image headers reveal. Return the header if it is readable."""
    header = None
    with _collect_problems(problems):
        header = read_header(record.image)
        if record.mask is not None and not record.mask.path.lower().endswith('.mat'):
            with _collect_problems(problems):
                mask_size = read_header(record.mask.path).size
                label_io.resolve_label_orientation(record, header, mask_size, record.mask.path)
        size, _ = label_io.resolve_label_orientation(record, header, record.size, record.source)
        for box in record.boxes or ():
            with _collect_problems(problems):
                label_io.clip_box(box, record, size)
    return header


def validate_headers(annotations: Annotations) -> list[Problem]:
    """Return the reader's problems, and those that the image headers reveal."""
    problems = list(annotations.problems)
    for record in annotations.records:
        _check_header(record, problems)
    return problems


@dataclass
class _RecordStatistics:
    problems: list[Problem] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    sides: list[float] = field(default_factory=list)


def _inspect_record(
    record: Record, annotations: Annotations, class_to_index: Mapping[str, int] | None
) -> _RecordStatistics:
    """Decode the image and cache its thumbnail. With `class_to_index`, decode the labels too."""
    result = _RecordStatistics()
    annotations.thumbnails[record.image] = None
    if (header := _check_header(record, result.problems)) is None:
        return result
    with _collect_problems(result.problems):
        annotations.thumbnails[record.image] = read_thumbnail(record.image, header)
    if class_to_index is not None:
        with _collect_problems(result.problems):
            has_pixels = record.has_mask and (record.mask or record.boxes != () or record.ignored)
            mask = label_io.load_mask(record, header, class_to_index) if has_pixels else None
            boxes, labels = label_io.get_boxes(record, header, class_to_index, mask)
            result.labels = labels.tolist() + [class_to_index[tag] for tag in record.tags or ()]
            result.sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)).tolist()
    result.problems = list(dict.fromkeys(result.problems))
    return result


def _inspect_records(
    annotations: Annotations, class_to_index: Mapping[str, int] | None = None
) -> list[_RecordStatistics]:
    def inspect_batch(records: Sequence[Record]) -> list[_RecordStatistics]:
        return [_inspect_record(record, annotations, class_to_index) for record in records]

    batches = map_in_threads(inspect_batch, batched(annotations.records, _BATCH_SIZE))
    return list(track_progress(chain.from_iterable(batches), 'Checking', len(annotations.records)))


def validate_images(annotations: Annotations) -> list[Problem]:
    """Return the reader's problems, and those of the images. Masks are not decoded."""
    return annotations.problems + [p for i in _inspect_records(annotations) for p in i.problems]


def validate_training_data(sources: Sequence[Annotations], partition: Partition) -> list[Problem]:
    """Return the reasons why the sources, taken together, cannot train a model."""
    problems, root = [], sources[0].root
    try:
        merge_classes(sources)
    except UserError as error:
        problems.append(Problem(root, f'{error} Merge some, or correct the class column.'))
    if any(source.records for source in sources) and not any(s.classes for s in sources):
        cause = 'there is no object in any image. Add labelled objects, or check the label files.'
        problems.append(Problem(root, cause))
    pairs = zip(sources, partition.training_records, strict=True)
    has_training_image = any(records for source, records in pairs if source.classes)
    has_candidate = any(r.split in (None, 'train') for s in sources if s.classes for r in s.records)
    if has_candidate and not has_training_image:
        problems += [replace(problem, fatal=True) for problem in partition.problems]
        cause = 'no labelled image is left to train on. Separate the training and held-out data.'
        problems.append(Problem(root, cause))
    return problems


@dataclass
class ValidationReport:
    """The result of `iboxcla check`.

    Attributes:
        splits: The image count of each predefined split.
        totals: `Partition.count_images` of a run on this data alone.
        box_side: Quantiles of the square root of the box area, in pixels.
    """

    format: str
    images: int
    with_masks: int
    empty: int
    boxes: int
    videos: int
    patients: int
    splits: dict[str, int]
    totals: dict[str, int]
    classes: dict[str, int]
    box_side: dict[str, float]
    problems: list[Problem]
    sheet: str | None = None


def validate_dataset(annotations: Annotations) -> ValidationReport:
    """Decode every image and mask, and return the dataset's statistics and problems."""
    records = annotations.records
    indices = {normalize_name(name): k for k, name in enumerate(annotations.classes, start=1)}
    spellings = set(annotations.classes).union(*(record.class_names for record in records))
    # Classes over the limit are reported below, and must not overflow a mask.
    class_to_index = {name: min(indices[normalize_name(name)], IGNORE_INDEX) for name in spellings}
    inspections = _inspect_records(annotations, class_to_index)
    counts = Counter(label for inspection in inspections for label in inspection.labels)
    sides = [side for inspection in inspections for side in inspection.sides]
    quantiles = np.quantile(sides, [0, 0.05, 0.5, 0.95, 1]).round(1).tolist() if sides else []

    partition = Partition([annotations], DEFAULT_HOLDOUT)
    totals = partition.count_images()
    problems = annotations.problems + [p for inspection in inspections for p in inspection.problems]
    training_problems = validate_training_data([annotations], partition)
    if records and not training_problems and not (totals['train'] and totals['val']):
        # `train` refuses these without other data, but they are valid as --val or with it.
        cause = NO_HOLDOUT if totals['train'] else NO_TRAINING_IMAGE
        problems.append(Problem(annotations.root, cause, fatal=False))
    fatal_messages = {problem.message for problem in training_problems}
    problems += [p for p in partition.problems if p.message not in fatal_messages]
    return ValidationReport(
        format=annotations.format,
        images=len(records),
        with_masks=sum(record.has_mask and record.boxes != () for record in records),
        empty=sum(not (inspection.labels or inspection.problems) for inspection in inspections),
        boxes=len(sides),
        videos=len({(record.patient, record.video) for record in records if record.video}),
        patients=len({record.patient for record in records} - {None}),
        splits=dict(Counter(record.split for record in records if record.split)),
        totals=totals,
        classes={name: counts[class_to_index[name]] for name in annotations.classes},
        box_side=dict(zip(('min', '5%', 'median', '95%', 'max'), quantiles, strict=False)),
        problems=problems + training_problems,
    )
