"""The `predict` command: write masks, overlays and findings for images and videos."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_iboxcla.errors import FileError, Problem, StrPath
from mmseg_iboxcla.fileio.csv_writer import CsvWriter
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing, get_suffix, normalize_name
from mmseg_iboxcla.fileio.images import (
    IMAGE_SUFFIXES,
    convert_to_rgb,
    measure_bit_depth,
    read_pixels,
)
from mmseg_iboxcla.fileio.output_directory import (
    OutputDirectory,
    Task,
    create_task,
    open_output_directory,
)
from mmseg_iboxcla.fileio.png import encode_mask, encode_png
from mmseg_iboxcla.fileio.video import VIDEO_SUFFIXES, FrameTiming, VideoReader, VideoWriter
from mmseg_iboxcla.inference.prediction import Prediction
from mmseg_iboxcla.inference.predictor import Predictor
from mmseg_iboxcla.utils.concurrency import map_in_threads, prefetch_items
from mmseg_iboxcla.utils.progress import track_progress
from mmseg_iboxcla.visualization.drawing import draw_overlay

_OUTPUT_DIRECTORIES = ('masks', 'overlays', 'probabilities')
_TABLES = ('findings.csv', 'suppressed.csv')
_TableRows = list[list[dict]]  # One image's rows for each of `_TABLES`.
_MAX_LISTED_FILES = 10
_FINDING_COLUMNS = ('file', 'frame', 'time', 'class', 'x1', 'y1', 'x2', 'y2', 'area', 'confidence')


def find_inputs(source: Path, out: Path) -> tuple[dict[str, Path], list[Problem]]:
    """Map the relative name of each image and video to its path, and warn of the other files."""
    outputs = [(out / name).resolve() for name in (*_OUTPUT_DIRECTORIES, *_TABLES)]
    if any(map(source.resolve().is_relative_to, outputs)):
        raise FileError(source, f'the outputs would overwrite it. Choose another --out than {out}.')
    if source.is_file():
        return {source.name: source}, []
    listing = DirectoryListing(source)
    images = set(listing.image_files or listing.all_image_files)
    inputs, skipped = {}, defaultdict(list)
    for file in sorted(listing.iter_files()):
        if any(map((source / file).resolve().is_relative_to, outputs)):
            continue
        if file in images or get_suffix(file) in VIDEO_SUFFIXES:
            inputs[file] = source / file
        elif get_suffix(file) in IMAGE_SUFFIXES:
            skipped['as ground-truth masks'].append(file)
        else:
            suffix = os.path.splitext(file)[1].lower()
            skipped[f'since {suffix!r} is not a supported image or video suffix'].append(file)
    warnings = [_summarize_files(source, f'skipped {key}', files) for key, files in skipped.items()]
    if not inputs:
        causes = ['this directory contains no images or videos. Check the path.']
        raise FileError(source, ' '.join(causes + [warning.message for warning in warnings]))
    return inputs, warnings


def _summarize_files(source: Path, description: str, files: Sequence[str]) -> Problem:
    names = ', '.join(sorted(files)[:_MAX_LISTED_FILES])
    ending = ', ...' if len(files) > _MAX_LISTED_FILES else '.'
    return Problem(str(source), f'{len(files)} file(s) {description}: {names}{ending}', fatal=False)


def _assign_output_names(files: Collection[str], tasks: dict[str, Task]) -> dict[str, str]:
    """Name outputs by the input's stem, or with its suffix if another input has that stem."""
    stems = {file: os.path.splitext(file)[0] for file in (*tasks, *files)}
    counts = Counter(map(normalize_name, stems.values()))
    names = {f: stem if counts[normalize_name(stem)] == 1 else f for f, stem in stems.items()}
    return names | {file: task.name for file, task in tasks.items()}


class PredictionSummary(NamedTuple):
    """The totals of one `predict_files` call.

    Attributes:
        finding_count: The rows of `findings.csv`, including those of earlier calls.
        finished_count: The inputs whose outputs are complete.
        reused_count: Those among them that an earlier call finished.
    """

    input_count: int
    finding_count: int
    suppressed_count: int
    problems: list[Problem]
    finished_count: int
    reused_count: int


def predict_files(
    predictor: Predictor,
    source: StrPath,
    out: StrPath,
    probabilities: bool = False,
    overlays: bool = True,
    frame_masks: bool = False,
) -> PredictionSummary:
    """Write masks, overlays, `findings.csv` and `suppressed.csv` for each readable input.

    The results of earlier calls are kept, and their inputs are not predicted again.

    Args:
        predictor: The model.
        source: An image, a video or a directory tree of both.
        out: The output directory.
        probabilities: Whether to write 8-bit probability maps.
        overlays: Whether to write overlays.
        frame_masks: Whether to write a mask for each video frame.

    Returns:
        The totals, with an error for each unreadable input and warnings for the skipped files.
    """
    source, out = Path(source), Path(out)
    inputs, problems = find_inputs(source, out)
    settings = dict(command='predict', **predictor.settings)
    with open_output_directory(out, (*_OUTPUT_DIRECTORIES, *_TABLES), settings) as directory:
        with directory.write_file('classes.txt') as path:  # `score` matches classes by name.
            path.write_text(''.join(f'{name}\n' for name in predictor.spec.classes), 'utf-8')
        names = _assign_output_names(inputs, directory.tasks)
        job = _PredictionJob(predictor, directory, names, probabilities, overlays, frame_masks)
        try:
            job.run(inputs)
        finally:  # After an interruption too, the tables list every finished input.
            row_counts = [_write_table(directory, index) for index in range(len(_TABLES))]
    problems += [_summarize_files(source, *item) for item in job.warnings.items()]
    return PredictionSummary(
        input_count=len(inputs),
        finding_count=row_counts[0],
        suppressed_count=row_counts[1],
        problems=problems + job.problems + directory.problems,
        finished_count=len(inputs) - len(job.problems),
        reused_count=len(job.reused_files),
    )


def _write_table(directory: OutputDirectory, index: int) -> int:
    """Write `_TABLES[index]`, and return its row count."""
    row_count = 0
    with (
        directory.write_file(_TABLES[index]) as path,
        path.open('w', newline='', encoding='utf-8', errors='replace') as file,
    ):
        writer = CsvWriter(file, _FINDING_COLUMNS)
        for tables in directory.iter_rows():
            writer.write(tables[index])
            row_count += len(tables[index])
    return row_count


@dataclass
class _PredictionJob:
    """Write the maps and overlays of each readable input, and list the others in `problems`."""

    predictor: Predictor
    directory: OutputDirectory
    names: dict[str, str]
    probabilities: bool
    overlays: bool
    frame_masks: bool
    problems: list[Problem] = field(default_factory=list)
    reused_files: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def run(self, inputs: dict[str, Path]) -> None:
        videos = {file: path for file, path in inputs.items() if get_suffix(file) in VIDEO_SUFFIXES}
        self._predict_images([item for item in inputs.items() if item[0] not in videos])
        for file, path in videos.items():
            try:
                if task := self._start_task(file, path, self.frame_masks):
                    self._predict_video(task, path)
            except FileError as error:
                self.problems.append(error.problem)

    def _start_task(self, file: str, path: Path, masks: bool) -> Task | None:
        """Return the input's task, or `None` if an earlier run finished it."""
        kinds = list(compress(_OUTPUT_DIRECTORIES, (masks, self.overlays, self.probabilities)))
        task = create_task(file, self.names[file], path, [*kinds, *_TABLES])
        if self.directory.start_task(task):
            return task
        self.reused_files.append(file)
        return None

    def _read_image(self, file: str, path: Path) -> np.ndarray:
        pixels, bit_depth = read_pixels(path), self.predictor.spec.bit_depth
        if pixels.dtype != np.uint8:
            if bit_depth is None:
                cause = 'scaled by their own bit depth, since the model stores no 16-bit scale'
                self.warnings[cause].append(file)
            elif measure_bit_depth(pixels, path) > bit_depth:
                self.warnings[f"clipped to the model's {bit_depth} bits"].append(file)
        return convert_to_rgb(pixels, path, bit_depth)

    def _predict_images(self, inputs: Sequence[tuple[str, Path]]) -> None:
        def read_input(item: tuple[str, Path]) -> tuple[Task, np.ndarray] | None:
            try:
                task = self._start_task(*item, masks=True)
                return (task, self._read_image(*item)) if task else None
            except FileError as error:
                self.problems.append(error.problem)
                return None

        def write_outputs(result: tuple[Task, np.ndarray, Prediction]) -> tuple[Task, _TableRows]:
            task, image, prediction = result
            self._write_maps(task, task.name, prediction)
            if self.overlays:
                overlay = encode_png(self._draw_overlay(image, prediction))
                self.directory.write_bytes(f'overlays/{task.name}.png', overlay, task)
            return task, _build_rows(prediction, file=task.key)

        images = track_progress(map_in_threads(read_input, inputs), 'Images', len(inputs))
        results = self.predictor.stream(filter(None, images))
        for task, rows in map_in_threads(write_outputs, results):
            self.directory.add_rows(task, rows)
            self.directory.finish_task(task)

    def _predict_video(self, task: Task, path: Path) -> None:
        reader = VideoReader(path)
        with ExitStack() as stack:
            writer = None
            if self.overlays:
                overlay_file = self.directory.write_file(f'overlays/{task.name}.mp4', task)
                temporary_path = stack.enter_context(overlay_file)
                writer = stack.enter_context(closing(VideoWriter(temporary_path, reader)))

            def write_outputs(result: tuple[FrameTiming, np.ndarray, Prediction]) -> _TableRows:
                timing, image, prediction = result
                index, time = timing.frame_index, float(timing.pts * reader.time_base)
                self._write_maps(task, f'{task.name}/{index:06d}', prediction)
                if writer:
                    writer.write(timing, self._draw_overlay(image, prediction))
                return _build_rows(prediction, file=task.key, frame=index, time=time)

            results = self.predictor.stream(prefetch_items(iter(reader)))
            frames = stack.enter_context(closing(map_in_threads(write_outputs, results, workers=1)))
            for rows in filter(any, track_progress(frames, 'Frames', reader.frame_count)):
                self.directory.add_rows(task, rows)
        # A damaged video keeps the results of its readable frames, and is reported by every run.
        self.directory.finish_task(replace(task, kinds=[]) if reader.error else task)
        if reader.error:
            raise reader.error

    def _draw_overlay(self, image: np.ndarray, prediction: Prediction) -> np.ndarray:
        palette = [[0, 0, 0]] * (not prediction.has_background) + self.predictor.spec.palette
        return draw_overlay(image, prediction.objects, palette)

    def _write_maps(self, task: Task, name: str, prediction: Prediction) -> None:
        if 'masks' in task.kinds:
            mask = encode_mask(prediction.mask, self.predictor.spec.palette)
            self.directory.write_bytes(f'masks/{name}.png', mask, task)
        if self.probabilities:
            levels = np.rint(255 * prediction.compute_object_probability()).astype(np.uint8)
            self.directory.write_bytes(f'probabilities/{name}.png', encode_png(levels), task)


def _build_rows(prediction: Prediction, **columns: str | float) -> _TableRows:
    return [
        [{'class': finding.label, **columns, **finding._asdict()} for finding in findings]
        for findings in (prediction.findings, prediction.suppressed_findings)
    ]
