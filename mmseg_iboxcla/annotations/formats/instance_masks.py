"""Instance masks: each nonzero value or color of a mask is one object, and all have one class."""

import numpy as np

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.class_lists import read_class_names
from mmseg_iboxcla.annotations.classes import is_unnamed
from mmseg_iboxcla.annotations.formats import mask_directory
from mmseg_iboxcla.annotations.label_files import sample_files
from mmseg_iboxcla.annotations.rle import encode_rle
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.masks import read_instance_ids
from mmseg_iboxcla.structures.geometry import find_connected_components
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Box, MaskEncoding, RunLengthEncoding

_MIN_ID_COUNT = 3
_MAX_UNNAMED_CLASS_COUNT = 32


def matches_format(builder: AnnotationBuilder) -> bool:
    """Return false: only the user can tell instance ids from class indices."""
    return False


def read_records(builder: AnnotationBuilder) -> None:
    names = set(read_class_names(builder.labels.directory).values()) or {DEFAULT_CLASS}
    if len(names) > 1:
        cause = f'instance masks have one class, but its class list names {len(names)}.'
        raise FileError(builder.labels.directory.root, f'{cause} Keep one name.')
    mask_directory.read_records(builder, MaskEncoding('exact', {}))
    for record in builder.records.values():
        if record.mask is not None:
            with builder.problems.catch_errors(record.mask.path):
                ids = read_instance_ids(record.mask.path)
                record.boxes, record.size = _extract_objects(ids, min(names)), ids.shape[::-1]
            record.mask = None


def _extract_objects(ids: np.ndarray, label: str) -> tuple[Box, ...]:
    from scipy.ndimage import find_objects  # Slow to import.

    values, indices = np.unique(ids, return_inverse=True)
    indices = indices + int(values[0] != 0)
    boxes = []
    for index, (rows, columns) in enumerate(find_objects(indices), start=1):
        window = columns.start, rows.start, columns.stop, rows.stop
        counts = encode_rle(indices[rows, columns] == index)['counts']
        boxes.append(Box(*window, label, segmentation=RunLengthEncoding(counts, 'F', window)))
    return tuple(boxes)


def report_instance_ids(builder: AnnotationBuilder) -> None:
    """Ask for `--format` if the unnamed values of the masks seem to number the objects."""
    classes = [name for name in builder.colors if is_unnamed(name)]
    if len(classes) < _MIN_ID_COUNT - 1:
        return
    paths = [record.mask.path for record in builder.records.values() if record.mask]
    id_sets, region_count = [], 0
    for path in sample_files(paths):
        with builder.problems.catch_errors(path):
            ids = read_instance_ids(path)
            id_sets.append(np.unique(ids[ids > 0]).tolist())
            region_count += sum(
                len(find_connected_components(ids == i)[1]) for i in id_sets[-1][:64]
            )
    id_sets = list(filter(None, id_sets))
    distinct_count = len(set().union(*id_sets))
    has_single_regions = region_count <= 1.2 * sum(len(values[:64]) for values in id_sets)
    is_consecutive = all(values[-1] == len(values) for values in id_sets)
    is_unique = len(id_sets) > 2 and distinct_count == sum(map(len, id_sets))
    if (
        distinct_count < _MIN_ID_COUNT
        or not has_single_regions
        or not (is_consecutive or is_unique)
    ):
        return
    has_varying_count = is_consecutive and len(set(map(len, id_sets))) > 1
    is_likely = has_varying_count or distinct_count > _MAX_UNNAMED_CLASS_COUNT
    message = (
        'each value in a mask marks a single object. Are the values instance ids? If so, pass '
        '--format instances. If they are classes, pass --format masks or name them in classes.txt.'
    )
    if is_likely or distinct_count > _MIN_ID_COUNT:
        builder.problems.add('', message, fatal=is_likely)
