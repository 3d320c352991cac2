"""BKAI-IGH NeoPolyp: `train/` and `train_gt/`, whose JPEG masks are red and green."""

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.formats import mask_directory
from mmseg_iboxcla.annotations.splits import infer_split
from mmseg_iboxcla.fileio.masks import infer_encoding
from mmseg_iboxcla.structures.records import MaskEncoding

_ENCODING = MaskEncoding('nearest', {(255, 0, 0): 'neoplastic', (0, 255, 0): 'non-neoplastic'})


def matches_format(builder: AnnotationBuilder) -> bool:
    directory = builder.labels.directory
    masks = [directory.get_path(f) for f in directory.mask_files if 'train_gt/' in f.lower()]
    if builder.labels.selected_file or not masks:
        return False
    colors = infer_encoding(masks[:8]).classes.keys()
    return bool(colors) and colors <= _ENCODING.classes.keys()


def read_records(builder: AnnotationBuilder) -> None:
    # The challenge's test images come without masks.
    builder.images.exclude_images(lambda image: infer_split(image) == 'test')
    mask_directory.read_records(builder, _ENCODING)
