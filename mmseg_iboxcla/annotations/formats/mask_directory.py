"""Images with a mask file each: PraNet's layout, CVC-ClinicDB, ColonDB, ETIS and the like."""

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.class_lists import list_class_files, read_class_names
from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.directory_listing import normalize_name
from mmseg_iboxcla.fileio.masks import ClassNames, infer_encoding
from mmseg_iboxcla.structures.records import MaskEncoding, MaskFile


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.selected_file is None and bool(builder.labels.directory.mask_files)


def read_records(builder: AnnotationBuilder, encoding: MaskEncoding | None = None) -> None:
    directory = builder.labels.directory
    builder.labels.used_files.update(list_class_files(directory))
    encoding = encoding or _infer_directory_encoding(builder, read_class_names(directory))
    _attach_masks(builder, encoding)
    for image in builder.find_unlabeled_images():
        cause = 'this image has no mask. Add one (all black for a negative sample), or remove it.'
        builder.problems.append(Problem(builder.images.directory.get_path(image), cause))


def add_masks_to_box_records(builder: AnnotationBuilder) -> None:
    """Add masks to records read from boxes, which is only safe where both have one class."""
    names = (name for record in builder.records.values() for name in record.class_names)
    classes = list({normalize_name(name): name for name in names}.values())
    encoding = _infer_directory_encoding(builder, dict(enumerate(classes[:1], start=1)))
    if len(classes) > 1 or len(encoding.classes) > 1:
        cause = 'it contains both masks and boxes of several classes. Choose with --format.'
        raise FileError(builder.labels.directory.root, cause)
    _attach_masks(builder, encoding)


def _infer_directory_encoding(builder: AnnotationBuilder, names: ClassNames) -> MaskEncoding:
    directory = builder.labels.directory
    return infer_encoding([directory.get_path(file) for file in directory.mask_files], names)


def _attach_masks(builder: AnnotationBuilder, encoding: MaskEncoding) -> None:
    builder.declare_mask_classes(encoding)
    for file in builder.labels.directory.mask_files:
        with builder.problems.catch_errors(file):
            image = builder.images.resolve_by_stem(file)
            record = builder.records.get(image)
            if record is None or record.mask is not None:
                record = builder.add_record(image, file)
            builder.labels.used_files.add(file)
            record.mask = MaskFile(builder.labels.directory.get_path(file), encoding)
