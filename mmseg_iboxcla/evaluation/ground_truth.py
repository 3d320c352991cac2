"""Load the ground truth of `score`: a dataset in any format, or a directory of masks alone."""

import hashlib
import os
from pathlib import Path

import numpy as np

from mmseg_iboxcla.annotations import labels
from mmseg_iboxcla.annotations.class_lists import read_class_names
from mmseg_iboxcla.annotations.classes import build_class_to_index
from mmseg_iboxcla.annotations.label_files import sample_files
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.errors import FileError, StrPath, UserError, raise_if_fatal, summarize_problems
from mmseg_iboxcla.fileio.directory_listing import (
    DirectoryListing,
    FileIndex,
    get_sample_id,
    has_path_suffix,
    normalize_name,
    strip_mask_suffix,
)
from mmseg_iboxcla.fileio.images import read_header
from mmseg_iboxcla.fileio.masks import decode_mask, infer_encoding, is_photograph
from mmseg_iboxcla.structures.records import Annotations, MaskFile, Record
from mmseg_iboxcla.utils.progress import report_problems


def find_matching_files(index: FileIndex, name: str) -> list[str]:
    """Find the files whose sample id is a path suffix of `name`, or the reverse."""
    ids = {file: normalize_name(get_sample_id(file)) for file in index.find(name)}
    return [file for file in ids if has_path_suffix(ids[file], normalize_name(name))]


class GroundTruth:
    """The labels of each image, by sample id. Class indices start at 1, in every format.

    Attributes:
        label_type: 'masks' if every image has one, or else 'boxes' or 'tags'.
        paths: The mask or label file of each image.
    """

    def __init__(
        self,
        path: StrPath,
        images: StrPath | None = None,
        format: str | None = None,
        columns: str | None = None,
    ) -> None:
        self.annotations = _read_ground_truth(path, images, format, columns)
        self.records = {record.name: record for record in self.annotations.records}
        self.paths = {n: r.mask.path if r.mask else r.source for n, r in self.records.items()}
        self.class_to_index = build_class_to_index(self.annotations, self.annotations.classes)
        self.label_type = 'masks' if all(r.has_mask for r in self.records.values()) else 'boxes'
        if any(record.tags for record in self.records.values()):
            self.label_type = 'tags'

    def load_mask(self, name: str) -> np.ndarray:
        record = self.records[name]
        if record.mask is not None:  # A mask file needs no image, and may differ from it in size.
            return decode_mask(record.mask, self.class_to_index)
        return labels.load_mask(record, read_header(record.image), self.class_to_index)

    def load_boxes(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        record = self.records[name]
        return labels.get_boxes(record, read_header(record.image), self.class_to_index)

    def compute_frame_key(self, name: str) -> bytes:
        """Hash the image, or else the mask and its base name, to identify duplicate frames."""
        image = self.records[name].image
        base = name.rpartition('/')[2].encode(errors='replace')
        content = Path(image).read_bytes() if image else base + self.load_mask(name).tobytes()
        return hashlib.blake2b(content).digest()


def _read_ground_truth(
    path: StrPath, images: StrPath | None, format: str | None, columns: str | None
) -> Annotations:
    """Read a dataset. If that fails for lack of images, read the directory's masks alone."""
    try:
        annotations = read_annotations(path, format, images, columns)
        raise_if_fatal(annotations.problems)
    except UserError as error:
        if format not in (None, 'masks') or os.path.isfile(path):
            raise
        mask_annotations = _read_masks_alone(path, images)
        if mask_annotations is None:
            raise error from None
        return mask_annotations
    # Subdirectories of masks look like one directory of images for each tag.
    if format is None and annotations.format == 'tags' and os.path.isdir(path):
        annotations = _read_masks_alone(path, images) or annotations
    report_problems(summarize_problems(annotations.problems))
    return annotations


def _read_masks_alone(path: StrPath, images: StrPath | None) -> Annotations | None:
    """Return `None` if the directory has no masks, or has photographs in their place."""
    listing = DirectoryListing(path)
    files = listing.mask_files or listing.all_image_files
    paths = {get_sample_id(file): listing.get_path(file) for file in files}
    sample = sample_files(list(paths.values()))
    if 2 * sum(map(is_photograph, sample)) >= len(sample):
        return None
    if len(paths) < len(files):
        raise FileError(path, 'two masks have the same name. Keep one for each image.')
    encoding = infer_encoding(list(paths.values()), read_class_names(listing))
    image_listing = DirectoryListing(images) if images else listing
    index = FileIndex(image_listing.image_files if images or listing.mask_files else [])
    records = []
    for name, mask_path in paths.items():
        matches = find_matching_files(index, strip_mask_suffix(name))
        image = image_listing.get_path(matches[0]) if len(matches) == 1 else ''
        records.append(Record(image, name, mask_path, mask=MaskFile(mask_path, encoding)))
    colors = encoding.get_class_colors()
    return Annotations(
        listing.root, 'masks', records, list(colors), colors, class_indices=encoding.indices
    )
