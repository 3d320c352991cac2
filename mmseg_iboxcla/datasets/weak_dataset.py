"""Datasets for every format that `annotations` reads."""

import logging
import os
from collections.abc import Sequence
from itertools import compress
from typing import Any, ClassVar

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmseg.registry import DATASETS

from mmseg_iboxcla.annotations.classes import build_class_to_index, build_metainfo, build_palette
from mmseg_iboxcla.annotations.partition import Partition
from mmseg_iboxcla.annotations.splits import (
    DEFAULT_HOLDOUT,
    assign_splits,
    get_split,
    sample_fraction,
)
from mmseg_iboxcla.annotations.validation import NO_HOLDOUT, NO_TRAINING_IMAGE
from mmseg_iboxcla.datasets.pipeline_validation import require_box_safe
from mmseg_iboxcla.datasets.sources import read_sources
from mmseg_iboxcla.datasets.transforms.object_patches import RandomObjectPatches
from mmseg_iboxcla.datasets.transforms.weak_labels import BaseWeakLabelTransform
from mmseg_iboxcla.errors import FileError, UserError, raise_if_fatal, summarize_problems
from mmseg_iboxcla.structures.records import Annotations, Record, Split

Paths = str | Sequence[str] | None


def _convert_to_list(paths: Paths) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths or ())


@DATASETS.register_module()
class WeakDataset(BaseDataset):
    """Load images with any mix of label types, from any supported annotation format.

    Args:
        data_root: A directory or annotation file, or a list of them. Each is one source.
        split: 'train', 'val' or 'test'. `None` selects all images.
        holdout: The fraction of training images used for validation, if there is no 'val' split.
        held_out_from: For validation and test datasets, the training data. Only a source listed
            here is reduced to its hold-out, so any other `data_root` is scored in full.
        negatives: Directories of images that contain no object. They follow `data_root`.
        unlabelled: Directories of images without labels. They come last, and are never held out.
        share: The fraction of each source to use: one number, or one per source.
        mask_share: The fraction of each source whose masks the `MaskTo*` transforms keep.
        format: The annotation format. Detected by default.
        images: The image directory, if the images are not beside their labels.
        seed: The seed of the hold-out, `share` and `mask_share`. It is independent of the run's
            seed, so that runs with different seeds validate on the same images.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.
        val_root: Separate validation data. Its images, their copies and its patients do not train.
        test_root: Separate test data, which is kept out of training and of the hold-out likewise.
        metainfo: `classes`, `palette` and `has_background` (whether class 0 is the background).
            By default they come from the data.
    """

    FORMAT: ClassVar[str | None] = None

    def __init__(
        self,
        data_root: str | Sequence[str],
        split: Split | None = None,
        holdout: float = DEFAULT_HOLDOUT,
        held_out_from: Paths = None,
        negatives: Paths = None,
        unlabelled: Paths = None,
        share: float | Sequence[float] = 1.0,
        mask_share: float = 0.0,
        format: str | None = None,
        images: str | None = None,
        seed: int = 0,
        columns: str | None = None,
        val_root: Paths = None,
        test_root: Paths = None,
        **kwargs: Any,
    ) -> None:
        self.roots, self.negatives = _convert_to_list(data_root), _convert_to_list(negatives)
        self.unlabelled = _convert_to_list(unlabelled)
        self.split, self.holdout, self.seed = split, holdout, seed
        self.held_out_from = {os.path.realpath(path) for path in _convert_to_list(held_out_from)}
        self.val_roots, self.test_roots = _convert_to_list(val_root), _convert_to_list(test_root)
        self.paths = [*self.roots, *self.negatives, *self.unlabelled]
        self.shares = list(share) if isinstance(share, Sequence) else [share] * len(self.paths)
        if len(self.shares) != len(self.paths) or not all(0 <= s <= 1 for s in self.shares):
            raise UserError(
                f'share must be a number in [0, 1] or a list of {len(self.paths)} such numbers, '
                f'one per source; got {share}.'
            )
        if not 0 <= mask_share <= 1:
            raise UserError(f'mask_share must be in [0, 1], got {mask_share}.')
        self.mask_share, self.format, self.images = mask_share, format or self.FORMAT, images
        self.columns = columns
        self.cumulative_sizes: list[int] = []
        super().__init__(data_prefix={}, **kwargs)
        for step in self.pipeline.transforms:
            if isinstance(step, RandomObjectPatches):
                step.dataset = self

    def load_data_list(self) -> list[dict]:
        sources = read_sources(
            self.roots, self.negatives, self.unlabelled, self.format, self.images, self.columns
        )
        raise_if_fatal([problem for source in sources for problem in source.problems])
        meta = self._metainfo
        if 'classes' not in meta:
            meta.update(build_metainfo(sources, meta.get('has_background')) | meta)
        elif 'has_background' not in meta:
            meta['has_background'] = build_metainfo(sources)['has_background']
        has_background = meta['has_background']
        foreground_classes = meta['classes'][has_background:]
        colors = build_palette(foreground_classes, sources)[not has_background :]
        meta.setdefault('palette', [list(color) for color in colors])

        items: list[dict] = []
        selections = self._select_records(sources)
        for index, (source, records) in enumerate(zip(sources, selections, strict=True)):
            if self.shares[index] != 1:
                records = sample_fraction(records, self.shares[index], self.seed)
            mask_names = {r.name for r in sample_fraction(records, self.mask_share, self.seed)}
            prefix = f'{index + 1}_{os.path.basename(source.root)}/' if len(sources) > 1 else ''
            common = dict(
                class_to_index=build_class_to_index(source, foreground_classes, has_background),
                num_classes=len(meta['classes']),
                has_background=has_background,
            )
            items += [
                dict(
                    img_path=record.image,
                    name=prefix + record.name,
                    record=record,
                    keep_mask=record.name in mask_names,
                    seg_fields=[],
                    **common,
                )
                for record in records
            ]
            self.cumulative_sizes.append(len(items))
        if not items:
            message = NO_TRAINING_IMAGE if self.split == 'train' else NO_HOLDOUT
            raise FileError(self.paths[0], message)
        meta['has_masks'] = all(item['record'].has_mask for item in items)
        is_weak = any(isinstance(step, BaseWeakLabelTransform) for step in self.pipeline.transforms)
        if self.split == 'train' and (is_weak or not meta['has_masks']):
            require_box_safe(self.pipeline)
        return items

    def _select_records(self, sources: list[Annotations]) -> list[list[Record]]:
        """Return each source's records of `self.split`, and log the warnings about them once."""
        is_training = [
            self.split == 'train' or os.path.realpath(path) in self.held_out_from
            for path in self.paths
        ]
        problems = [
            problem
            for source, is_shared in zip(sources, is_training, strict=True)
            for problem in source.problems
            if self.split == 'train' or not is_shared
        ]
        selections = [source.records for source in sources]
        if self.split is not None:
            partition = Partition(
                list(compress(sources, is_training)),
                self.holdout,
                self.seed,
                read_sources(self.val_roots, columns=self.columns),
                read_sources(self.test_roots, columns=self.columns),
            )
            splits = iter(partition.splits)
            for index, source in enumerate(sources):
                by_split = next(splits) if is_training[index] else assign_splits(source.records, 0)
                if source.format != 'unlabelled':
                    holdout = self.holdout if is_training[index] else 0
                    selections[index] = get_split(by_split, self.split, holdout)
            if self.split == 'train':
                selections = partition.training_records
                problems += partition.problems
        for problem in summarize_problems(problems):
            print_log(str(problem), 'current', logging.WARNING)
        return selections


@DATASETS.register_module()
class PolypDataset(WeakDataset):
    """Load PraNet's layout: `images/` beside `masks/`, or a directory of such datasets."""

    FORMAT = 'masks'


@DATASETS.register_module()
class MSRC21Dataset(WeakDataset):
    """Load MSRC v2 with its lists of training, validation and test images. It has no background."""

    FORMAT = 'msrc'


@DATASETS.register_module()
class SIFTFlowDataset(WeakDataset):
    """Load SIFT-Flow, whose test images are those of `TestSet1.txt`. It has no background."""

    FORMAT = 'siftflow'
