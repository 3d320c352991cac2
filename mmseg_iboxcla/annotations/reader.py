"""Detect a dataset's annotation format and read it."""

import os
from collections import defaultdict

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.columns import parse_columns_option
from mmseg_iboxcla.annotations.formats import (
    AnnotationFormat,
    bkai,
    coco,
    csv_boxes,
    cvat,
    instance_masks,
    kvasir,
    label_studio,
    labelme,
    ldpolypvideo,
    mask_directory,
    msrc,
    polypgen,
    siftflow,
    sun,
    tags,
    voc,
    yolo,
)
from mmseg_iboxcla.annotations.shapes import report_missing_background_strokes
from mmseg_iboxcla.annotations.split_lists import apply_split_lists
from mmseg_iboxcla.errors import FileError, Problem, StrPath, UserError, raise_if_fatal
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, get_suffix, normalize_name
from mmseg_iboxcla.structures.records import Annotations

_BOX_FORMATS: dict[str, AnnotationFormat] = dict(
    coco=coco,
    yolo=yolo,
    voc=voc,
    cvat=cvat,
    labelme=labelme,
    labelstudio=label_studio,
    csv=csv_boxes,
    kvasir=kvasir,
    ldpolypvideo=ldpolypvideo,
    sun=sun,
    polypgen=polypgen,
)
# Fallbacks, tried in this order if no box format matches.
_OTHER_FORMATS: dict[str, AnnotationFormat] = dict(
    bkai=bkai,
    msrc=msrc,
    siftflow=siftflow,
    masks=mask_directory,
    instances=instance_masks,
    tags=tags,
)
FORMATS = _BOX_FORMATS | _OTHER_FORMATS
_EXAMPLE_COUNT = 5


def read_annotations(
    data: StrPath,
    format: str | None = None,
    images: StrPath | None = None,
    columns: str | None = None,
) -> Annotations:
    """Read a directory or an annotation file. Invalid labels go to `problems`, and do not raise.

    Args:
        format: A key of `FORMATS`. By default it is detected, and masks beside boxes are read too.
        images: The image directory, if it differs from the label directory.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.
    """
    if format is not None and format.lower() not in FORMATS:
        raise UserError(f'format must be one of {", ".join(FORMATS)}; got {format!r}.')
    builder = _create_builder(data, images)
    builder.labels.columns = parse_columns_option(columns or '')
    name = format.lower() if format else _detect_format(builder, data)
    FORMATS[name].read_records(builder)
    if name in _BOX_FORMATS:
        builder.resolve_tags_beside_boxes()
        report_missing_background_strokes(builder)
    if format is None and name in _BOX_FORMATS and mask_directory.matches_format(builder):
        mask_directory.add_masks_to_box_records(builder)
    if not builder.records and not builder.problems:
        raise FileError(data, f'no image has a label in the {name} format. Check the path.')
    if name in (*_BOX_FORMATS, 'tags', 'siftflow'):
        _report_unlabeled_images(builder)
    if format is None and name == 'masks':
        instance_masks.report_instance_ids(builder)
    apply_split_lists(builder)
    _report_unused_files(builder)
    annotations = builder.build_annotations(name)
    if builder.labels.selected_file and len({record.split for record in annotations.records}) == 1:
        for record in annotations.records:  # Ignore the split in a selected file's name.
            record.split = record.split if record.has_declared_split else None
    return annotations


def read_image_directory(directory: StrPath, is_negative: bool) -> Annotations:
    """Read a directory without labels, as negative samples or as unlabelled images."""
    listing = DirectoryListing(directory)
    if not listing.image_files:
        raise FileError(directory, 'this directory contains no images. Check the path.')
    builder = AnnotationBuilder(listing, listing)
    builder.has_background = is_negative
    for file in listing.image_files:
        record = builder.add_record(file, file, boxes=() if is_negative else None)
        record.split = record.split if is_negative else None
    _report_unused_files(builder)
    return builder.build_annotations('negatives' if is_negative else 'unlabelled')


def _create_builder(data: StrPath, images: StrPath | None) -> AnnotationBuilder:
    root, selected_file = os.path.abspath(data), None
    if os.path.isfile(root):
        root, selected_file = os.path.split(root)
        if images is None and normalize_name(os.path.basename(root)) in ('annotations', 'labels'):
            root, parent = os.path.split(root)
            selected_file = f'{parent}/{selected_file}'
    labels = DirectoryListing(root if selected_file else data)
    image_listing = labels if images is None else DirectoryListing(images)
    # Masks in a directory of any name pair with the images of `images`.
    is_separate = not (selected_file or image_listing.root.startswith(labels.root + os.sep))
    if is_separate and image_listing.root != labels.root and not labels.mask_files:
        files = labels.all_image_files
        labels.mask_files = files if all(labels.iter_label_map_flags(files)) else []
    return AnnotationBuilder(labels, image_listing, selected_file)


def _detect_format(builder: AnnotationBuilder, data: StrPath) -> str:
    if normalize_name(builder.labels.selected_file or '').endswith(('.yaml', '.yml')):
        return 'yolo'
    matches = [name for name, module in _BOX_FORMATS.items() if module.matches_format(builder)]
    if len(matches) > 1:
        raise FileError(data, f'it contains {" and ".join(matches)} labels. Choose with --format.')
    fallbacks = (name for name, module in _OTHER_FORMATS.items() if module.matches_format(builder))
    if name := matches[0] if matches else next(fallbacks, None):
        return name
    raise_if_fatal(builder.labels.detection_problems)
    if builder.labels.text_files and builder.labels.selected_file is None:
        return 'yolo'  # The files are empty or malformed, which this reader reports.
    files = builder.labels.find_unrecognized_files()
    unrecognized = f': the format of {files[0]} is not recognized' if files else ''
    raise FileError(
        data,
        f'no labels were detected{unrecognized}. Pass the directory that contains images and '
        'labels (such as images/ and masks/), or an annotation file. The values of --format are '
        f'{", ".join(FORMATS)}.',
    )


def _report_unlabeled_images(builder: AnnotationBuilder) -> None:
    if not (images := builder.find_unlabeled_images()):
        return
    path = builder.images.directory.get_path(images[0])
    cause = 'this image has no label, and is skipped.'
    if len(images) > 1:
        path = builder.images.directory.root
        examples = ', '.join(images[:_EXAMPLE_COUNT])
        count = f'{len(images)} of {len(builder.images.index.files)}'
        cause = f'{count} images have no label, and are skipped, such as {examples}.'
    remedy = 'For a negative sample, add an empty label or move it to a --negatives directory.'
    builder.problems.append(Problem(path, f'{cause} {remedy}', fatal=False))


def _report_unused_files(builder: AnnotationBuilder) -> None:
    """Count the files that nothing has read, unless the user passed one annotation file."""
    by_suffix = defaultdict(list)
    for file in () if builder.labels.selected_file else builder.labels.find_unused_files():
        by_suffix[get_suffix(file) if '.' in os.path.basename(file) else 'other'].append(file)
    for suffix, files in by_suffix.items():
        cause = f'{suffix} files: {len(files)} not used, the first here.'
        builder.problems.add(files[0], cause, fatal=False)
