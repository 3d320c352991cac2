"""Merge the class lists and palettes of several datasets.

A class has a name from the data, or else an identifier: `class_2` for mask index 2, or a color's
hex code. A single unnamed class is `DEFAULT_CLASS`, and keeps its identifier for merging.
"""

import colorsys
from collections.abc import Iterable, Iterator, Sequence

from mmseg_iboxcla.errors import FileError, UserError
from mmseg_iboxcla.fileio.directory_listing import normalize_name
from mmseg_iboxcla.structures.records import (
    DEFAULT_CLASS,
    IGNORE_INDEX,
    Annotations,
    Color,
    DefaultClassName,
    Record,
)

_MAX_SPARSE_INDEX = 32  # Above this, widely spaced mask values are gray levels and not indices.


def get_identifier(name: str) -> str:
    """Return the identifier of a default class name, or else `name`."""
    return (isinstance(name, DefaultClassName) and name.identifier) or name


def get_match_names(name: str) -> list[str]:
    """Return the normalized names under which a class equals another dataset's, best first.

    A mask whose only value is 2 holds the second of several classes, and not `polyp`.
    """
    identifier = get_identifier(name)
    is_later_index = identifier in (f'class_{k}' for k in range(2, _MAX_SPARSE_INDEX))
    return [normalize_name(text) for text in (identifier, identifier if is_later_index else name)]


def is_unnamed(name: str) -> bool:
    """Return whether `name` was generated, because the data names no class."""
    prefix, _, number = name.partition('_')
    is_index = prefix == 'class' and number.isdecimal()
    return isinstance(name, DefaultClassName) or is_index or name.startswith('#')


def _collect_index_names(sources: Sequence[Annotations]) -> dict[int, str]:
    """Return the first name that a class list gives to each mask index, without repeating one."""
    index_names: dict[int, str] = {}
    for name, index in (item for source in sources for item in source.class_indices.items()):
        is_repeated = normalize_name(name) in map(normalize_name, index_names.values())
        if not (is_unnamed(name) or is_repeated):
            index_names.setdefault(index, name)
    return index_names


def _resolve_default_names(
    sources: Sequence[Annotations], index_names: dict[int, str]
) -> Iterator[tuple[str, int | None]]:
    """Yield each class and its mask index. A default name stays only where it is unambiguous."""
    names = [name for source in sources for name in source.classes]
    identifiers = {get_identifier(name) for name in names if is_unnamed(name)} - {DEFAULT_CLASS}
    has_named_default = any(normalize_name(n) == DEFAULT_CLASS and not is_unnamed(n) for n in names)
    is_single = len(set(map(get_identifier, names))) == 1
    for source in sources:
        for name in source.classes:
            index = source.class_indices.get(name)
            is_default = is_single or DEFAULT_CLASS in get_match_names(name)
            if not (isinstance(name, DefaultClassName) and is_default and len(identifiers) < 2):
                yield str(get_identifier(name)), index
            elif has_named_default or index not in index_names:
                yield str(name), None
            else:
                yield index_names[index], index


def merge_classes(sources: Sequence[Annotations]) -> list[str]:
    """Return the foreground classes of all sources, each at its mask index if it has one."""
    index_names = _collect_index_names(sources)
    names, indices = [], set()
    for name, index in _resolve_default_names(sources, index_names):
        if index is not None and is_unnamed(name):
            name = index_names.setdefault(index, name)
        if index is not None and index_names.get(index) == name:
            indices.add(index)
        names.append(name)
    # Unused indices stay as classes, so that predicted masks have the indices of the data.
    last_index = max(indices, default=0)
    if last_index <= max(_MAX_SPARSE_INDEX, 2 * len(indices)):
        indices.update(range(1, min(last_index, IGNORE_INDEX)))
    indexed_names = [index_names.get(index, f'class_{index}') for index in sorted(indices)]
    classes = _deduplicate_names(indexed_names + names)
    if len(classes) >= IGNORE_INDEX:
        limit = IGNORE_INDEX - 1
        raise UserError(f'The data has {len(classes)} classes, over the limit of {limit}.')
    return list(classes.values()) or [str(DEFAULT_CLASS)]


def build_class_to_index(
    source: Annotations, classes: Sequence[str], has_background: bool = True
) -> dict[str, int]:
    """Map each spelling of the source's classes to its index. `classes` excludes the background.

    A class matches by identifier, then by name and, if it is unnamed, by its mask index.
    """
    indices = {normalize_name(name): k for k, name in enumerate(classes, start=has_background)}
    is_single = len(classes) == len(source.classes) == 1
    resolved = {}
    for name in source.classes:
        index = next((indices[key] for key in get_match_names(name) if key in indices), None)
        # A model file does not say whether its `polyp` is the default name.
        if is_single and (isinstance(name, DefaultClassName) or classes[0] == DEFAULT_CLASS):
            index = int(has_background)
        mask_index = source.class_indices.get(name, IGNORE_INDEX)
        if index is None and is_unnamed(name) and mask_index <= len(classes):
            index = mask_index - (not has_background)
        if index is None:
            cause = f'the class {name!r} is not one of {", ".join(classes)}.'
            raise FileError(source.root, f'{cause} Use the same class names in all datasets.')
        resolved[normalize_name(name)] = index
    spellings = set(source.classes).union(*(record.class_names for record in source.records))
    return {name: resolved[normalize_name(name)] for name in spellings}


def require_known_classes(source: Annotations, training_sources: Sequence[Annotations]) -> None:
    """Raise if validation or test data has a class that the training data lacks."""
    classes = merge_classes(training_sources)
    names = [name for item in (*training_sources, source) for name in item.classes]
    is_single = len(classes) == len(source.classes) == 1
    if is_single and any(isinstance(name, DefaultClassName) for name in names):
        return
    known = _deduplicate_names(classes)
    for name in merge_classes([*training_sources, source]):
        if normalize_name(name) not in known:
            cause = f'the class {name!r} is not one of {", ".join(classes)}.'
            raise FileError(source.root, f'{cause} Use the same class names in all datasets.')


def build_palette(classes: Sequence[str], sources: Sequence[Annotations] = ()) -> list[Color]:
    """Return black, then each class's mask color, or a distinct hue if the masks are grayscale."""
    mask_colors = {name: color for source in sources for name, color in source.colors.items()}
    has_color = any(len(set(color)) > 1 for color in mask_colors.values())
    palette = [(0, 0, 0)]
    for index, name in enumerate(classes):
        hue = (1 / 3 + index * 0.618034) % 1
        red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.85, 0.95))
        palette.append(
            mask_colors[name] if has_color and name in mask_colors else (red, green, blue)
        )
    return palette


def build_metainfo(sources: Sequence[Annotations], has_background: bool | None = None) -> dict:
    """Build mmseg's `classes` and `palette`. `has_background` defaults to that of any source."""
    if has_background is None:
        has_background = any(source.has_background for source in sources)
    classes, start = merge_classes(sources), int(not has_background)
    return dict(
        classes=('background', *classes)[start:],
        palette=[list(color) for color in build_palette(classes, sources)[start:]],
        has_background=has_background,
    )


def resolve_class_names(records: list[Record], declared: list[str], masked: set[str]) -> list[str]:
    """Return the classes in use, declared ones first. `Polyp` and `polyp` become one class."""
    used = masked.union(*(record.class_names for record in records))
    ordered = sorted(used, key=lambda name: (normalize_name(name), name.swapcase()))
    return list(_deduplicate_names(name for name in declared + ordered if name in used).values())


def _deduplicate_names(names: Iterable[str]) -> dict[str, str]:
    """Map each normalized name to its first spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(normalize_name(name), name)
    return spellings
