"""Decide which ground-truth class each value of a predicted mask stands for."""

from collections.abc import Collection

import numpy as np

from mmseg_iboxcla.annotations.classes import get_match_names, is_unnamed
from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.directory_listing import normalize_name
from mmseg_iboxcla.structures.records import DEFAULT_CLASS, Annotations, MaskEncoding
from mmseg_iboxcla.utils.progress import report_problems

_COLOR_TOLERANCE = 24  # For the colors of JPEG masks.


def match_classes(
    encoding: MaskEncoding, listed_names: Collection[str], root: str, truth: Annotations
) -> dict[str, int]:
    """Map each predicted class to a ground-truth index, or to an unused one if it has none.

    Classes match by name, then by mask index, then by color, and last by their order.
    """
    matches = _match_names(listed_names, truth)
    for name, true_name in _match_indices(encoding, truth).items():
        if true_name not in matches.values():
            matches.setdefault(name, true_name)
    matches = matches or _match_colors(encoding, truth) or _match_order(encoding, root, truth)
    indices = {name: index for index, name in enumerate(truth.classes, start=1)}
    unused_index = len(indices) + 1
    return {n: indices.get(matches.get(n, ''), unused_index) for n in encoding.classes.values()}


def _match_names(listed: Collection[str], truth: Annotations) -> dict[str, str]:
    """Match the names of a class list. Ground truth may spell a name as its identifier."""
    names = {key: name for name in truth.classes for key in get_match_names(name)}
    return {name: names[normalize_name(name)] for name in listed if normalize_name(name) in names}


def _match_indices(encoding: MaskEncoding, truth: Annotations) -> dict[str, str]:
    """Match mask indices where a side has no name. A 0/255 mask has no index."""
    if encoding.kind == 'binary':
        return {}
    names = {truth.class_indices[n]: n for n in truth.classes if n in truth.class_indices}
    return {
        name: names[index]
        for name, index in encoding.indices.items()
        if index in names
        and (
            f'class_{index}' in get_match_names(name)
            if is_unnamed(name)
            else is_unnamed(names[index])
        )
    }


def _match_colors(encoding: MaskEncoding, truth: Annotations) -> dict[str, str]:
    """Match colors, unless both sides have indices: gray levels are then exact."""
    if encoding.indices and truth.class_indices:
        return {}
    return {
        name: true_name
        for name, color in encoding.get_class_colors().items()
        for true_name, true_color in truth.colors.items()
        if max(true_color) > _COLOR_TOLERANCE >= np.abs(np.subtract(color, true_color)).max()
    }


def _match_order(encoding: MaskEncoding, root: str, truth: Annotations) -> dict[str, str]:
    """Take index `k` for the `k`th class, if nothing else relates the two sets of classes."""
    predicted = list(encoding.get_class_colors())
    has_indices = bool(encoding.indices and truth.class_indices)
    is_single = len({*predicted, *encoding.indices}) == len(truth.classes) == 1
    if has_indices and (encoding.kind == 'palette' or max(encoding.indices.values()) > 1):
        is_single = False
    if is_single and (
        DEFAULT_CLASS in predicted or any(map(is_unnamed, predicted + truth.classes))
    ):
        return {predicted[0]: truth.classes[0]} if predicted else {}
    has_names = not all(map(is_unnamed, predicted))
    if not (predicted and truth.classes) or (has_indices and not has_names):
        return {}
    if has_names or any(name not in encoding.indices for name in predicted):
        raise FileError(
            root,
            f'its classes ({", ".join(predicted)}) match none of the ground truth '
            f'({", ".join(truth.classes)}). Save the masks as class indices, and name the indices '
            '1, 2, ... in a classes.txt beside them. If the ground truth numbers the objects of '
            'one class, pass --format instances.',
        )
    is_in_range = max(encoding.indices.values()) <= len(truth.classes)
    names = truth.classes if is_in_range else truth.declared_classes or truth.classes
    order = dict(enumerate(names, start=1))
    legend = ', '.join(f'{index} is {name}' for index, name in order.items())
    cause = f'it names no classes, so {legend}. To change that, list them in a classes.txt there.'
    report_problems([Problem(root, cause, fatal=False)])
    return {n: order[i] for n, i in encoding.indices.items() if order.get(i) in truth.classes}
