"""The record type that every annotation format is parsed into.

Boxes are `x1 y1 x2 y2` in pixels of the upright image, with the maximum exclusive: the box
`0 0 1 1` is the top-left pixel. Class index 0 is the background, in data that has one, and
`IGNORE_INDEX` marks unknown pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mmseg_iboxcla.errors import Problem


class DefaultClassName(str):
    """The name `polyp` where the data names no class, as opposed to data that says `polyp`.

    Attributes:
        identifier: Its name beside other unnamed classes, such as `class_2` or `#ff0000`.
    """

    identifier: str | None = None

    def with_identifier(self, identifier: str) -> 'DefaultClassName':
        name = DefaultClassName(self)
        name.identifier = identifier
        return name


IGNORE_INDEX = 255
IGNORE_LABEL = '__ignore__'
DEFAULT_CLASS = DefaultClassName('polyp')

Color = tuple[int, int, int]
Palette = Sequence[Sequence[int]]
Split = Literal['train', 'val', 'test']


class RunLengthEncoding(NamedTuple):
    """Alternating run lengths of 0 and 1 within `window`, column-major if `order` is 'F'.

    A string holds the counts in COCO's compressed form.
    """

    counts: tuple[int, ...] | str
    order: Literal['C', 'F']
    window: tuple[int, int, int, int]


Polygon = tuple[float, ...]


class Box(NamedTuple):
    """One object as stored in its label file: not clipped, and with possibly unsorted corners."""

    x1: float
    y1: float
    x2: float
    y2: float
    label: str = DEFAULT_CLASS
    line: int | None = None
    segmentation: tuple[Polygon, ...] | RunLengthEncoding | None = None


class Stroke(NamedTuple):
    """A scribble or, with one point, a click. A `label` of `None` marks the background."""

    points: Polygon
    label: str | None


@dataclass(frozen=True)
class MaskEncoding:
    """How a set of mask files encodes its classes.

    Attributes:
        kind: 'binary' is bright on dark, 'exact' is a color per class, and 'nearest' is a color
            per class under JPEG noise or soft edges. 'palette' reads index `k` as `(k, k, k)`.
        classes: The class name of each foreground color.
        ignored: Colors that mark unknown pixels.
        indices: The mask index of each class that has one, and of declared classes not in use.
        colors: The palette color of each class, if `kind` is 'palette'.
    """

    kind: Literal['binary', 'exact', 'nearest', 'palette']
    classes: dict[Color, str]
    ignored: tuple[Color, ...] = ()
    indices: dict[str, int] = field(default_factory=dict)
    colors: dict[str, Color] = field(default_factory=dict)

    def get_class_colors(self) -> dict[str, Color]:
        return self.colors or {name: color for color, name in self.classes.items()}


class MaskFile(NamedTuple):
    path: str
    encoding: MaskEncoding


@dataclass(slots=True)
class Record:
    """One image and the labels that it has.

    Attributes:
        name: The image's path in its dataset, without its suffix and directories such as `images/`.
        source: The label file, for messages.
        boxes: `()` marks a negative sample; `None` means that the boxes are unknown.
        ignored: Regions that are neither object nor background, such as COCO's crowds.
        strokes: Scribbles and points; the rest of the image is unknown.
        tags: The classes that are somewhere in the image.
        size: The `(width, height)` that the label file states, if it does.
        relative: Whether coordinates are fractions of the image's size.
        video: The video id. A holdout keeps the frames of one video in one split.
        patient: The patient id. A holdout keeps the videos of one patient in one split.
        has_declared_split: Whether a label file states `split`, rather than a name implying it.
        has_declared_group: The same for `video` and `patient`.
    """

    image: str
    name: str
    source: str
    boxes: tuple[Box, ...] | None = None
    ignored: tuple[Box, ...] = ()
    mask: MaskFile | None = None
    strokes: tuple[Stroke, ...] | None = None
    tags: tuple[str, ...] | None = None
    size: tuple[int, int] | None = None
    relative: bool = False
    split: Split | None = None
    video: str | None = None
    patient: str | None = None
    has_declared_split: bool = False
    has_declared_group: bool = False

    @property
    def has_mask(self) -> bool:
        """Whether a mask is available: from a file, strokes, polygons or a negative sample."""
        if self.mask is not None or self.strokes is not None:
            return True
        return self.boxes is not None and all(box.segmentation for box in self.boxes)

    @property
    def class_names(self) -> set[str]:
        """The classes of its boxes, strokes and tags."""
        labels = (item.label for items in (self.boxes, self.strokes) for item in items or ())
        return {name for name in labels if name} | set(self.tags or ())


@dataclass
class Annotations:
    """A parsed dataset: its records, foreground classes and problems.

    Attributes:
        class_indices: `MaskEncoding.indices` of its masks.
        declared_classes: The classes that the data lists, in its order, including unused ones.
        thumbnails: A cache for the duplicate search, by image path. `None` marks a corrupt image.
    """

    root: str
    format: str
    records: list[Record] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    colors: dict[str, Color] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    has_background: bool = True
    class_indices: dict[str, int] = field(default_factory=dict)
    declared_classes: list[str] = field(default_factory=list)
    thumbnails: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
