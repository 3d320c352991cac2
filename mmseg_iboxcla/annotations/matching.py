"""Match label files, and the image names inside them, to image files."""

import filecmp
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from mmseg_iboxcla.annotations.splits import infer_split, parse_split_name
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.directory_listing import (
    DirectoryListing,
    FileIndex,
    get_reference_id,
    get_sample_id,
    get_stem,
    get_suffix,
    has_path_suffix,
    list_image_stems,
    normalize_name,
)
from mmseg_iboxcla.fileio.images import IMAGE_SUFFIXES

_EXTERNAL_PATH = re.compile(r'\s*(?:[/\\~]|\.\.|\w+:)')
_UNSUPPORTED_IMAGE_SUFFIXES = ('.dcm', '.dicom', '.gif', '.heic', '.heif', '.jp2', '.jxl', '.svs')


def _get_directory_id(file: str) -> str:
    return normalize_name(get_sample_id(file)).rpartition('/')[0]


def _filter_by_directory(images: list[str], name: str) -> list[str]:
    """Keep the images below a directory `name`, regardless of letter case and punctuation."""

    def split_path(path: str) -> list[str]:
        return re.sub(r'[^\w/]|_', '', normalize_name(path)).split('/')

    return [image for image in images if split_path(name)[-1] in split_path(image)[:-1]]


class ImageMatcher:
    """Find images in `directory`. Every `file` argument is a label file, relative to `labels`."""

    def __init__(self, directory: DirectoryListing, labels: DirectoryListing) -> None:
        self.directory, self._labels = directory, labels
        self.index = directory.image_index
        self._sidecar_matches: dict[str, list[str]] = {}
        self._label_directories: dict[str, set[str]] = {}
        self._references: dict[tuple[str, str], str] = {}

    def exclude_images(self, is_excluded: Callable[[str], object]) -> None:
        self.index = FileIndex([image for image in self.index.files if not is_excluded(image)])
        self._sidecar_matches.clear()

    def find_by_stem(self, file: str) -> list[str]:
        """Return the images that have the stem of `file`, without any mask prefix or suffix."""
        if file not in self._sidecar_matches:
            matches = self.index.find_exact(normalize_name(get_sample_id(file)))
            self._sidecar_matches[file] = matches or self._search_by_stem(file)
        return self._sidecar_matches[file]

    def _search_by_stem(self, file: str) -> list[str]:
        directory, slash, _ = file.rpartition('/')
        references = [directory + slash + stem for stem in list_image_stems(get_stem(file))]
        for reference in references[1:]:
            if matches := self.index.find_exact(get_reference_id(reference)):
                return matches
        # An image directory that has its own label directory takes labels from no other.
        others = self._get_label_directories(get_suffix(file))
        own = _get_directory_id(file)
        for reference in references:
            matches = self.index.find(reference, label_file=file)
            if matches := [
                image
                for image in matches
                if (name := _get_directory_id(image)) in ('', own) or name not in others
            ]:
                return matches
        return []

    def _get_label_directories(self, suffix: str) -> set[str]:
        if suffix not in self._label_directories:
            is_mask = suffix in IMAGE_SUFFIXES
            files = self._labels.mask_files if is_mask else self._labels.list_files(suffix)
            self._label_directories[suffix] = set(map(_get_directory_id, files))
        return self._label_directories[suffix]

    def resolve_by_stem(self, file: str, fallback_name: str | None = None) -> str:
        """Return the one image with the stem of `file`, or else the one named `fallback_name`."""
        matches = self.find_by_stem(file)
        if len(matches) != 1 and fallback_name:
            directory, slash, _ = file.rpartition('/')
            in_directory = directory + slash + re.split(r'[/\\]', fallback_name)[-1]
            reference = fallback_name if matches else in_directory
            matches = self.index.find(reference, label_file=file) or matches
        return self._require_single_match(matches, get_stem(file), file)

    @cached_property
    def _splits(self) -> set[str | None]:
        return set(map(infer_split, self.index.files))

    def resolve_reference(
        self,
        reference: str,
        file: str,
        line: int | None = None,
        directory: str = '',
        hints: Iterable[str] = (),
        class_name: str = '',
    ) -> str:
        """Return the one image that `reference` names.

        Args:
            directory: The directory that the format implies, such as a case or a subset.
            hints: Possible directory names, such as a video id, to choose among several matches.
            class_name: A last hint. An image with several classes has a copy in each directory.
        """
        matches = self.index.find(f'{directory}/{reference}' if directory else reference, file)
        has_directory = '/' in reference or '\\' in reference
        if has_directory and not _EXTERNAL_PATH.match(reference):
            matches = self._filter_by_relative_path(matches, reference, file)
        if (split := parse_split_name(file)) and split in self._splits:
            in_split = [image for image in matches if infer_split(image) == split]
            matches = in_split or [m for m in matches if has_directory or not infer_split(m)]
        for hint in hints if len(matches) > 1 else ():
            matches = _filter_by_directory(matches, hint) or matches
        if len(matches) > 1 and (in_class := _filter_by_directory(matches, class_name)):
            first, *others = map(self.directory.get_path, matches)
            matches = matches[:1] if all(filecmp.cmp(first, o, False) for o in others) else in_class
        image = self._require_single_match(matches, reference, file, line)
        previous = self._references.setdefault((file, image), reference)
        if previous != reference and not has_path_suffix(
            *map(get_reference_id, (previous, reference))
        ):
            cause = f'{previous} and {reference} both match {image}. Add the missing image.'
            raise FileError(self._labels.get_path(file), cause, line)
        return image

    def _filter_by_relative_path(self, images: list[str], reference: str, file: str) -> list[str]:
        """Keep the images whose directories agree with those of a path inside the dataset."""
        if len(images) == 1 and f'/{images[0]}'.endswith(f'/{reference}'):
            return images
        name, prefix = get_reference_id(reference), _get_directory_id(file) + '/'
        ids = (normalize_name(get_sample_id(image)).removeprefix(prefix) for image in images)
        return [
            image
            for image, sample_id in zip(images, ids, strict=True)
            if '/' not in sample_id
            or '/' not in name
            or has_path_suffix(sample_id.rpartition('/')[0], name.rpartition('/')[0])
        ]

    def _require_single_match(
        self, matches: list[str], reference: str, file: str, line: int | None = None
    ) -> str:
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f'{reference} could be {matches[0]} or {matches[1]}. Rename or move one.'
        elif unsupported := self._find_unsupported_image(reference):
            cause = f'the type of {unsupported} is not supported. Convert the image to PNG.'
        else:
            cause = (
                f'there is no image {reference!r} in {self.directory.root}. Add the image, '
                'delete its label, or pass the image directory with --images.'
            )
        raise FileError(self._labels.get_path(file), cause, line)

    @cached_property
    def _unsupported_images(self) -> dict[str, str]:
        return {get_stem(f): f for f in self.directory.list_files(*_UNSUPPORTED_IMAGE_SUFFIXES)}

    def _find_unsupported_image(self, reference: str) -> str | None:
        images = self._unsupported_images
        return images.get(reference) or images.get(get_stem(reference))
