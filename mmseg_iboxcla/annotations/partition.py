"""Partition the sources of a run into splits that share no image, copy, video or patient."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmseg_iboxcla.annotations.duplicates import find_duplicates
from mmseg_iboxcla.annotations.splits import (
    SPLITS,
    Splits,
    assign_splits,
    find_group_ids,
    parse_split_name,
    select_split,
)
from mmseg_iboxcla.errors import FileError, Problem
from mmseg_iboxcla.fileio.images import read_header, read_thumbnail
from mmseg_iboxcla.structures.records import Annotations, Record, Split
from mmseg_iboxcla.utils.concurrency import map_in_threads

_NUMERIC_ID = re.compile(r'[\d/]*')


class _Sample(NamedTuple):
    source: Annotations
    record: Record


class Partition:
    """Assign each record to one split. Test data takes precedence, then validation data.

    Args:
        sources: The data, negatives and unlabelled images of the run.
        holdout: The fraction of a source that validates, if it has no validation split.
        seed: The seed of the holdout.
        val, test: Separate validation and test data.

    Attributes:
        splits: The splits of each source. Its training records may still leak into validation.
        problems: A warning for each kind of excluded record, complete after `training_records`.
    """

    def __init__(
        self,
        sources: Sequence[Annotations],
        holdout: float,
        seed: int = 0,
        val: Sequence[Annotations] = (),
        test: Sequence[Annotations] = (),
    ) -> None:
        self._sources = sources
        self.problems: list[Problem] = []
        self._val = [_Sample(s, r) for s in val for r in select_split(s.records, 'val', 0)]
        self._test = [_Sample(s, r) for s in test for r in select_split(s.records, 'test', 0)]
        all_test = self._test + [
            _Sample(s, r) for s in sources for r in s.records if r.split == 'test'
        ]
        self.splits: list[Splits] = []
        for source in sources:
            records = [record for record in source.records if record.split != 'test']
            records = self._exclude_leaks(source, records, all_test, 'test')
            records += [record for record in source.records if record.split == 'test']
            fraction = 0 if source.format == 'unlabelled' else holdout
            self.splits.append(assign_splits(records, fraction, seed))

    @cached_property
    def training_records(self) -> list[list[Record]]:
        """The records of each source that may train."""
        pairs = list(zip(self._sources, self.splits, strict=True))
        val = self._val + [_Sample(s, record) for s, splits in pairs for record in splits['val']]
        if duplicates := _find_copies(self._val, self._test):
            cause = f'{len(duplicates)} validation images, such as this one, are also test images.'
            self.problems.append(
                Problem(self._val[min(duplicates)].record.image, cause, None, False)
            )
        return [self._exclude_leaks(s, splits['train'], val, 'val') for s, splits in pairs]

    def count_images(self) -> dict[str, int]:
        """Count the images of the sources that train, validate, test or are excluded as leaks."""
        counts = dict(train=sum(map(len, self.training_records)))
        counts |= {name: sum(len(splits[name]) for splits in self.splits) for name in SPLITS[1:]}
        total = sum(len(source.records) for source in self._sources)
        return counts | dict(excluded=total - sum(counts.values()))

    def _exclude_leaks(
        self, source: Annotations, records: list[Record], held_out: list[_Sample], split: Split
    ) -> list[Record]:
        if not (records and held_out):
            return records
        copies = _find_copies([_Sample(source, record) for record in records], held_out)
        declared, inferred = _find_shared_groups(source, records, held_out)
        shared = {index: group for index, group in declared.items() if index not in copies}

        def warn(matches: dict, message: str) -> None:
            if matches:
                first = min(matches)
                text = message.format(count=len(matches), split=split, match=matches[first])
                self.problems.append(Problem(records[first].image, text, fatal=False))

        prefix = '{count} images are excluded as '
        warn(copies, prefix + 'duplicates of {split} images. This one is a duplicate of {match}.')
        warn(
            shared,
            prefix + 'their patient or video is also in the {split} split, as {match!r} is. Keep '
            'each in one split, and give different patients different ids.',
        )
        warn(
            {index: group for index, group in inferred.items() if index not in copies},
            '{count} images seem by name to share a patient or video, such as {match!r}, with the '
            '{split} split, which inflates its scores. Keep each in one split.',
        )
        return [r for index, r in enumerate(records) if index not in copies and index not in shared]


def _load_thumbnails(samples: Sequence[_Sample]) -> dict[int, np.ndarray]:
    """Return the thumbnails by sample index. Validation reports the unreadable images."""

    def cache_thumbnail(sample: _Sample) -> None:
        path = sample.record.image
        sample.source.thumbnails[path] = None
        with suppress(FileError):
            sample.source.thumbnails[path] = read_thumbnail(path, read_header(path))

    missing = [s for s in samples if s.record.image not in s.source.thumbnails]
    list(map_in_threads(cache_thumbnail, missing))
    thumbnails = (source.thumbnails[record.image] for source, record in samples)
    return {index: pixels for index, pixels in enumerate(thumbnails) if pixels is not None}


def _find_copies(samples: Sequence[_Sample], held_out: Sequence[_Sample]) -> dict[int, str]:
    """Map the index of each sample that has a copy in `held_out` to the copy's path."""
    if not (samples and held_out):
        return {}
    queries, references = _load_thumbnails(samples), _load_thumbnails(held_out)
    query_indices, reference_indices = list(queries), list(references)
    duplicates = find_duplicates(list(queries.values()), list(references.values()))
    return {
        query_indices[query]: held_out[reference_indices[reference]].record.image
        for query, reference in duplicates.items()
    }


def _find_shared_groups(
    source: Annotations, records: list[Record], held_out: Sequence[_Sample]
) -> tuple[dict[int, str], dict[int, str]]:
    """Map record indices to their held-out group: those that labels state, and those inferred.

    Only a declared patient id is compared between directories. Other ids are local.
    """
    related = [
        record
        for other, record in held_out
        if other.root == source.root or (record.has_declared_group and record.patient)
    ]
    all_records = records + related
    group_ids = find_group_ids(all_records)
    indices_by_group: dict[tuple[bool, str], list[int]] = defaultdict(list)
    for index, (record, group) in enumerate(zip(all_records, group_ids, strict=True)):
        if record.patient or record.video:
            key = group if record.has_declared_group else _strip_split_directories(group)
            indices_by_group[record.has_declared_group, key].append(index)
    shared: dict[bool, dict[int, str]] = {True: {}, False: {}}
    for (is_declared, group), indices in indices_by_group.items():
        if indices[-1] >= len(records):
            shared[is_declared] |= {index: group for index in indices if index < len(records)}
    return shared[True], shared[False]


def _strip_split_directories(group: str) -> str:
    """Make `train/exam` equal `val/exam`. Plain numbers often restart in each split."""
    name = '/'.join(part for part in group.split('/') if not parse_split_name(part))
    return group if _NUMERIC_ID.fullmatch(name) else name
