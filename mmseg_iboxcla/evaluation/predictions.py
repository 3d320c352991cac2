"""Load a directory of predictions, and score it against the ground truth."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_iboxcla.annotations.class_lists import read_class_list
from mmseg_iboxcla.errors import FileError, Problem, StrPath, raise_if_fatal
from mmseg_iboxcla.evaluation.class_matching import match_classes
from mmseg_iboxcla.evaluation.functional import scores
from mmseg_iboxcla.evaluation.functional.scores import MEASURES, Row
from mmseg_iboxcla.evaluation.ground_truth import GroundTruth, find_matching_files
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, FileIndex, strip_mask_suffix
from mmseg_iboxcla.fileio.images import read_header
from mmseg_iboxcla.fileio.masks import (
    ClassNames,
    decode_mask,
    infer_encoding,
    is_probability_map,
    read_mask_pixels,
    read_palette_image,
)
from mmseg_iboxcla.structures.geometry import fill_boxes
from mmseg_iboxcla.structures.records import IGNORE_INDEX, MaskFile
from mmseg_iboxcla.utils.concurrency import map_in_threads
from mmseg_iboxcla.utils.progress import report_problems, track_progress

_SUBDIRECTORIES = ('masks', 'probabilities')


class EvaluationMaps(NamedTuple):
    predicted: np.ndarray
    probabilities: list[np.ndarray]
    truth: np.ndarray


class PredictionDirectory:
    """One prediction for each image of `truth`: an 8-bit map of one class, or class indices.

    In the output of `predict`, `masks/` gives the predicted classes and `probabilities/` the maps.

    Attributes:
        paths: The mask of each image or, if there is none, its probability map.
        probability_paths: The probability map of each image. Empty for class indices.
        is_thresholded: Set it to score the masks alone, as if they were the probabilities.
    """

    def __init__(self, path: StrPath, truth: GroundTruth) -> None:
        self.truth, self.is_thresholded, self._resized = truth, False, set[str]()
        masks, probabilities = (Path(path, name) for name in _SUBDIRECTORIES)
        directories = [d for d in (masks, probabilities) if any(d.rglob('*.*'))] or [Path(path)]
        self.paths = self._match_files(directories[0])
        names = _read_predicted_class_names(directories[0], truth.annotations.has_background)
        self.probability_paths: dict[str, str] = {}
        if len(truth.annotations.classes) < 2 and len(set(names.values())) < 2:
            if len(directories) > 1:
                self.probability_paths = self._match_files(probabilities)
            elif directories == [probabilities] or any(
                map(is_probability_map, self.paths.values())
            ):
                self.probability_paths = self.paths
        self._has_class_masks = self.probability_paths is not self.paths
        if self._has_class_masks:
            self._encoding = infer_encoding(list(self.paths.values()), names)
            root = str(directories[0])
            self._indices = match_classes(self._encoding, names.values(), root, truth.annotations)
            self._zero_index = truth.class_to_index.get(names.get(0) or self._find_zero_class(), 0)

    def _find_zero_class(self) -> str:
        """Return the class with the color of palette index 0, as in data without a background."""
        if self._encoding.kind != 'palette' or self.truth.annotations.class_indices:
            return ''
        indexed = read_palette_image(next(iter(self.paths.values())))
        colors = self.truth.annotations.colors
        return next((name for name in colors if indexed and colors[name] == indexed[1][0]), '')

    def _match_files(self, directory: Path) -> dict[str, str]:
        listing = DirectoryListing(directory)
        index, problems = FileIndex(listing.all_image_files), []
        paths, unused = {}, set(index.files)
        for name, record in self.truth.records.items():
            label_name = Path(self.truth.paths[name]).stem if record.mask else ''
            candidates = name, strip_mask_suffix(name), str(Path(name).with_name(label_name or '_'))
            matches = next(filter(None, (find_matching_files(index, c) for c in candidates)), [])
            if len(matches) == 1 and matches[0] in unused:
                unused.remove(matches[0])
                paths[name] = listing.get_path(matches[0])
            else:
                cause = 'its prediction is ambiguous' if matches else 'it has no prediction'
                remedy = 'Give each image a prediction of the same name, in the same subdirectory.'
                file = record.mask.path if record.mask else record.image
                problems.append(Problem(file, f'{cause} in {listing.root}. {remedy}'))
        raise_if_fatal(problems)
        if unused:
            cause = f'{len(unused)} predictions, such as {min(unused)}, have no ground truth.'
            report_problems([Problem(listing.root, f'{cause} They are not scored.', fatal=False)])
        return paths

    def has_soft_maps(self) -> bool:
        """Return whether any probability is neither 0 nor 1."""
        maps = map(read_mask_pixels, self.probability_paths.values())
        return any(((pixels > 0) & (pixels < 255)).any() for pixels in maps)

    def load_maps(self, name: str) -> EvaluationMaps:
        """Load the maps at the size of the ground truth. Ground-truth boxes are filled."""
        target = self._load_target(name)
        probability = None
        if path := self.probability_paths.get(name):
            probability = read_mask_pixels(path)
            if probability.ndim == 3:
                cause = 'it is RGB, but the masks have one class. Save it as grayscale.'
                raise FileError(path, cause)
            probability = self._resize(name, probability, target.shape, cv2.INTER_LINEAR)
        if probability is None or self._has_class_masks:
            predicted = self._load_class_mask(name, target.shape)
        else:
            predicted = (probability >= 128).view(np.uint8)
        if probability is not None and not self.is_thresholded:
            return EvaluationMaps(predicted, [probability], target)
        class_count = len(self.truth.annotations.classes)
        maps = [(predicted == k) * np.uint8(255) for k in range(1, class_count + 1)]
        return EvaluationMaps(predicted, maps, target)

    def _load_target(self, name: str) -> np.ndarray:
        if self.truth.label_type == 'masks':
            return self.truth.load_mask(name)
        shape = read_header(self.truth.records[name].image).size[::-1]
        target = np.zeros(shape, np.uint8)
        if self.truth.records[name].ignored:
            target[self.truth.load_mask(name) == IGNORE_INDEX] = IGNORE_INDEX
        for box, label in zip(*self.truth.load_boxes(name), strict=True):
            target[fill_boxes(box[None], np.ones(1, int), 1, shape)[0]] = label
        return target

    def _load_class_mask(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        mask = decode_mask(MaskFile(self.paths[name], self._encoding), self._indices)
        mask[mask == 0] = self._zero_index
        mask[mask == IGNORE_INDEX] = 0
        return self._resize(name, mask, shape, cv2.INTER_NEAREST_EXACT)

    def _resize(
        self, name: str, pixels: np.ndarray, shape: tuple[int, ...], interpolation: int
    ) -> np.ndarray:
        if pixels.shape == shape:
            return pixels
        self._resized.add(self.paths[name])
        return cv2.resize(pixels, shape[::-1], interpolation=interpolation)

    def _score_image(self, name: str, measures: Collection[str]) -> Row:
        maps = self.load_maps(name)
        if self.truth.label_type == 'masks':
            return scores.score_image(*maps, measures)
        if self.truth.label_type == 'boxes':
            predicted = maps.predicted * (maps.truth != IGNORE_INDEX)
            return scores.score_against_boxes(predicted, *self.truth.load_boxes(name), measures)
        indices = [self.truth.class_to_index[tag] for tag in self.truth.records[name].tags or ()]
        indices += [0] * bool(self.truth.annotations.has_background or not maps.predicted.all())
        tags = np.isin(np.arange(IGNORE_INDEX + 1), indices)
        return scores.score_against_tags(maps.predicted, tags)

    def compute_scores(self, measures: Collection[str] = MEASURES) -> list[Row]:
        """Score every image, and then raise one error that lists all unreadable files."""
        problems = []

        def score_sample(name: str) -> Row | None:
            try:
                return dict(name=name, **self._score_image(name, measures))
            except FileError as error:
                problems.append(error.problem)
                return None

        results = map_in_threads(score_sample, self.paths)
        rows = list(filter(None, track_progress(results, 'Scoring', len(self.paths))))
        raise_if_fatal(problems)
        if self._resized:
            cause = f'{len(self._resized)} predictions, such as this, were resized to the labels.'
            report_problems([Problem(min(self._resized), cause, fatal=False)])
        return rows


def _read_predicted_class_names(directory: Path, has_background: bool) -> ClassNames:
    """Read the `classes.txt` in `directory` or, as `predict` writes it, beside it."""
    parents = [directory.parent] if directory.name in _SUBDIRECTORIES else []
    for path in (parent / 'classes.txt' for parent in (directory, *parents)):
        if path.is_file():
            return read_class_list(str(path), has_background)
    return {}
