"""List a dataset directory once, and look up its files by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.fileio.images import IMAGE_SUFFIXES, read_pixels

_MASK_WORDS = (
    r'masks?|gts?|ground[ _-]?truths?|segmentation(?:s|class)?|labels?|annotations?|ann_dir'
    r'|ann(?! )'
)
_IMAGE_WORDS = r'(?:jpeg)?images?|imgs?|img_dir|originals?|frames?'
_OTHER_WORDS = r'bbox(?:es)?|boxes|probabilities|xmls?'


def _compile_directory_pattern(words: str) -> re.Pattern[str]:
    """Match `masks`, `train_masks` and `masks_C1`, capturing the prefix and the suffix."""
    return re.compile(rf'(?:(.*)[ _-])?(?:{words})(?:[ _-](.*))?', re.IGNORECASE)


_MASK_DIRECTORY = _compile_directory_pattern(_MASK_WORDS)
_IMAGE_DIRECTORY = _compile_directory_pattern(_IMAGE_WORDS)
_ROLE_DIRECTORY = _compile_directory_pattern(f'{_MASK_WORDS}|{_IMAGE_WORDS}|{_OTHER_WORDS}')
_MASK_SUFFIX = re.compile(r'[ _-](?:mask|gt|seg|segmentation|label)$', re.IGNORECASE)
_MASK_NAME_HINT = re.compile(r'(?:mask|gt|seg|segmentation|label|p\d+)\.')
_DIGITS = re.compile(r'\d+')

_PIXEL_SAMPLE_COUNT = 4
_MAX_SIBLING_COUNT = 16  # More sibling directories than this are videos or classes.


@cache
def _strip_role_directories(directory: str) -> str:
    """Remove role words such as `images` and `masks` from a relative directory path."""
    parts = []
    for part in directory.split('/'):
        role = _ROLE_DIRECTORY.fullmatch(part)
        parts.append('_'.join(filter(None, role.groups())) if role else part)
    return ''.join(f'{part}/' for part in parts if part not in ('', '.'))


def _find_mask_tree(directory: str) -> str:
    """Return `directory` up to its innermost role word if that denotes masks, and else ''."""
    parts = directory.split('/')
    for index, part in reversed(list(enumerate(parts))):
        if _MASK_DIRECTORY.fullmatch(part):
            return '/'.join(parts[: index + 1])
        if _IMAGE_DIRECTORY.fullmatch(part):
            break
    return ''


def get_sample_id(file: str) -> str:
    """Return the id that an image shares with its label files: `a/1` for `a/images/1.jpg`."""
    directory, _, base = file.rpartition('/')
    return _strip_role_directories(directory) + (base.rpartition('.')[0] or base)


def strip_mask_suffix(name: str) -> str:
    return _MASK_SUFFIX.sub('', name)


@lru_cache(maxsize=4096)  # Frame numbers repeat in every video.
def list_image_stems(stem: str) -> list[str]:
    """List the stems that the image of a label file can have: `1_mask` and `p1` belong to `1`."""
    base = strip_mask_suffix(stem)
    return [*dict.fromkeys((stem, base, base.removeprefix('p') if base[1:].isdigit() else base))]


def normalize_name(text: str) -> str:
    """Normalize letter case and Unicode form, which differ between file systems."""
    if text.isascii():
        return text.lower()
    # Under an ASCII locale, file names arrive as escaped bytes.
    text = text.encode(errors='surrogateescape').decode(errors='replace')
    return unicodedata.normalize('NFKC', text).casefold()


def get_stem(file: str) -> str:
    return file.rpartition('/')[2].rpartition('.')[0]


def get_suffix(file: str) -> str:
    return file[file.rfind('.') :].lower()


class DirectoryListing:
    """The sorted POSIX paths of the files under `root`, without hidden and system files."""

    def __init__(self, root: StrPath) -> None:
        self.root = os.path.abspath(root)
        if not os.path.isdir(root):
            raise FileError(root, 'no such directory. Check the path.')
        self._prefix = os.path.join(self.root, '')
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        for directory, subdirectories, files in os.walk(self.root, followlinks=True):
            subdirectories[:] = sorted(
                f for f in subdirectories if _is_data_directory(directory, f)
            )
            prefix = directory[len(self.root) :].replace(os.sep, '/').strip('/')
            for file in sorted(files):
                if not file.startswith('.'):
                    self._by_suffix[get_suffix(file)].append(f'{prefix}/{file}' if prefix else file)

    def list_files(self, *suffixes: str) -> list[str]:
        return sorted(file for suffix in suffixes for file in self._by_suffix[suffix])

    def iter_files(self) -> Iterator[str]:
        for files in self._by_suffix.values():
            yield from files

    def get_path(self, file: str) -> str:
        # Unlike `os.path.join`, this is negligible for each of 100,000 files.
        return self._prefix + file

    @cached_property
    def all_image_files(self) -> list[str]:
        """Every image file, masks included."""
        return self.list_files(*IMAGE_SUFFIXES)

    @cached_property
    def mask_files(self) -> list[str]:
        """The image files that are the masks of other images."""
        return sorted(self._pairing.masks)

    @cached_property
    def image_files(self) -> list[str]:
        """The image files other than masks and further label maps, such as edges or instances."""
        labels = self._pairing.masks | self._pairing.other_labels
        return [file for file in self.all_image_files if file not in labels]

    @cached_property
    def image_index(self) -> 'FileIndex':
        index = self._pairing.index  # Reused, since indexing is the slowest step of pairing.
        return index if index.files == self.image_files else FileIndex(self.image_files)

    @cached_property
    def _pairing(self) -> '_MaskPairing':
        return _MaskPairing(self)

    def iter_label_map_flags(self, files: list[str]) -> Iterator[bool]:
        """Yield, for a sample of `files`, whether 16 levels cover 90% of the pixels."""
        for file in files[:: len(files) // _PIXEL_SAMPLE_COUNT + 1]:
            try:
                pixels = read_pixels(self.get_path(file))
            except FileError:  # The command that uses the file reports it.
                continue
            counts = np.unique(np.atleast_3d(pixels)[::2, ::2, :3], return_counts=True)[1]
            yield bool(np.sort(counts)[-16:].sum() >= 0.9 * counts.sum())


def _iter_image_names(label_files: list[str]) -> Iterator[str]:
    for file in label_files:
        directory, slash, _ = file.rpartition('/')
        yield from (directory + slash + stem for stem in list_image_stems(get_stem(file)))


class _MaskPairing:
    """Find the image files that label other images.

    A name alone never makes a mask: the files must pair with images or contain label maps, and
    both unless their directory has a plain name such as `masks`.
    """

    def __init__(self, listing: DirectoryListing) -> None:
        self._listing = listing
        self._by_directory: dict[str, list[str]] = defaultdict(list)
        for file in listing.all_image_files:
            self._by_directory[file.rpartition('/')[0]].append(file)
        self.masks: set[str] = set()
        self.other_labels: set[str] = set()
        self._add_named_trees()
        self._add_named_files()
        self._add_sibling_trees()

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {file.rpartition('.')[0]: file for file in self._listing.all_image_files}

    def _add_named_trees(self) -> None:
        """Add directories such as `masks/` and `train_gt/`."""
        trees: dict[str, list[str]] = defaultdict(list)
        for directory, files in self._by_directory.items():
            trees[_find_mask_tree(directory)] += files
        images = sorted(trees.pop('', []))
        self.index = index = FileIndex(images if trees else [])
        iter_flags = self._listing.iter_label_map_flags
        for tree, files in trees.items():
            is_plain = not _strip_role_directories(tree.rpartition('/')[2])
            if any(index.find_exact(get_reference_id(name)) for name in _iter_image_names(files)):
                is_mask = is_plain or any(iter_flags(files))
            elif is_plain:
                is_mask = any(iter_flags(files))
            else:
                partners = next(filter(None, map(index.find, _iter_image_names(files))), [])
                is_mask = (
                    bool(partners) and any(iter_flags(files)) and not any(iter_flags(partners))
                )
            if is_mask:
                self.masks.update(files)

    def _add_named_files(self) -> None:
        """Add files such as `1_mask.png` and `p1.tif` beside the image `1.jpg`."""
        for directory, files in self._by_directory.items():
            if files[0] not in self.masks and _MASK_NAME_HINT.search('\n'.join(files).lower()):
                prefix = directory and f'{directory}/'
                paired = [
                    file
                    for file in files
                    if (stem := list_image_stems(get_stem(file))[1:])
                    and prefix + stem[-1] in self._by_stem
                ]
                if any(self._listing.iter_label_map_flags(paired)):
                    self.masks.update(paired)

    def _add_sibling_trees(self) -> None:
        """Add directories of any name whose label maps pair with a sibling directory's images."""
        children: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for directory, files in self._by_directory.items():
            parent = ''
            for part in filter(None, directory.split('/')):
                children[parent][f'{parent}{part}/'] += files
                if _IMAGE_DIRECTORY.fullmatch(part):
                    break
                parent += f'{part}/'
        for trees in (trees for trees in children.values() if len(trees) <= _MAX_SIBLING_COUNT):
            candidates = [tree for tree, files in trees.items() if self.masks.isdisjoint(files)]
            # Beside a mask directory, other label maps are derived: edges, instances, scribbles.
            labels = self.masks if len(candidates) == len(trees) else self.other_labels
            for tree in candidates:
                if any(self._is_label_tree(tree, trees[tree], s) for s in candidates if s != tree):
                    labels.update(trees[tree])

    def _is_label_tree(self, tree: str, files: list[str], sibling: str) -> bool:
        def has_image_name(directory: str) -> bool:
            return any(map(_IMAGE_DIRECTORY.fullmatch, directory.split('/')[:-1]))

        images = [
            self._by_stem[stem]
            for file in files[:: len(files) // _PIXEL_SAMPLE_COUNT + 1]
            for stem in list_image_stems(sibling + file[len(tree) :].rpartition('.')[0])
            if stem in self._by_stem
        ]
        if not images or has_image_name(files[0]):
            return False
        flags = self._listing.iter_label_map_flags(files)
        if not (next(flags, False) and all(flags)):
            return False
        return has_image_name(sibling) or not any(self._listing.iter_label_map_flags(images))


def _is_data_directory(parent: str, name: str) -> bool:
    """Return false for hidden directories, symlink cycles and training outputs."""
    path = os.path.join(parent, name)
    is_cycle = os.path.islink(path) and Path(parent).resolve().is_relative_to(Path(path).resolve())
    is_run = os.path.exists(os.path.join(path, 'last_checkpoint'))
    return not (name.startswith('.') or name in ('__MACOSX', 'work_dirs') or is_cycle or is_run)


def has_path_suffix(first: str, second: str) -> bool:
    """Return whether one of two POSIX paths ends with all components of the other."""
    return f'/{first}'.endswith(f'/{second}') or f'/{second}'.endswith(f'/{first}')


def get_reference_id(reference: str) -> str:
    """Return the normalized sample id of a stored path, with or without an image suffix."""
    reference = reference.strip().replace('\\', '/')
    has_suffix = get_suffix(reference) in IMAGE_SUFFIXES
    return normalize_name(get_sample_id(reference if has_suffix else f'{reference}.'))


class FileIndex:
    """Look up the file that a label refers to among `files`."""

    def __init__(self, files: list[str]) -> None:
        self.files = files
        self._by_id: dict[str, list[str]] = defaultdict(list)
        for file in files:
            self._by_id[normalize_name(get_sample_id(file))].append(file)
        # PolypGen's image `...00489].jpg` has the mask `...00489_mask.jpg`.
        for sample_id in [key for key in self._by_id if key.endswith((']', '_'))]:
            self._by_id.setdefault(sample_id[:-1], self._by_id[sample_id])

    @cached_property
    def _by_trailing_path(self) -> dict[str, list[str]]:
        by_trailing_path = defaultdict(list)
        for sample_id in self._by_id:
            parts = sample_id.split('/')
            for start in range(len(parts)):
                by_trailing_path['/'.join(parts[start:])].append(sample_id)
        return by_trailing_path

    @cached_property
    def _directories(self) -> set[str]:
        """The directories of the sample ids and their ancestors, with a trailing slash."""
        leaves = {sample_id.rpartition('/')[0] + '/' for sample_id in self._by_id}
        return {leaf[: match.end()] for leaf in leaves for match in re.finditer('/', leaf)}

    @cached_property
    def _directory_names(self) -> set[str]:
        return {directory.split('/')[-2] for directory in self._directories}

    def find_exact(self, sample_id: str) -> list[str]:
        return self._by_id.get(sample_id, [])

    def find(self, reference: str, label_file: str = '') -> list[str]:
        """Return the best matches for `reference`, a path stored in `label_file`.

        The path may be stale, percent-encoded or from Windows, and its suffix may be missing or
        out of date. A file in a sibling of the path's directory is never a match.
        """
        name = get_reference_id(reference)
        prefix = normalize_name(_strip_role_directories(label_file.rpartition('/')[0]))
        matches = self._by_id.get(prefix + name) or self._find_moved(name, prefix)
        if len(matches) > 1:
            suffix = get_suffix(reference.strip())
            return [file for file in matches if get_suffix(file) == suffix] or matches
        if not matches and (decoded := unquote(reference)) != reference:
            return self.find(decoded, label_file)
        return matches

    def _find_moved(self, name: str, prefix: str) -> list[str]:
        """Find the files that have the longest trailing path in common with `name`."""
        if '/' in name and name in self._by_id:
            return self._by_id[name]
        # A label file among images describes the images of its own directory.
        scope = prefix
        while scope and scope not in self._directories:
            scope = scope[: scope.rfind('/', 0, -1) + 1]
        tail = name
        while tail:
            ids = [key for key in (prefix + tail, scope + tail) if key in self._by_id][:1]
            ids = ids or self._by_trailing_path.get(tail, [])
            if ids := [key for key in ids if '/' in tail or key.startswith(scope)]:
                directory = name.removesuffix(tail)[:-1].rpartition('/')[2]
                ids = [key for key in ids if not self._is_sibling(directory, key, tail)]
                return list(dict.fromkeys(file for key in ids for file in self._by_id[key]))
            tail = tail.partition('/')[2]
        return []

    def _is_sibling(self, directory: str, sample_id: str, tail: str) -> bool:
        """Return whether `directory` is another directory of the data, and not a former name."""
        parts = sample_id.removesuffix(tail)[:-1].split('/')
        if not directory or directory in parts:
            return False
        has_other_number = _DIGITS.sub('0', directory) == _DIGITS.sub('0', parts[-1])
        return has_other_number or directory in self._directory_names
