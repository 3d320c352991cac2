"""Assign records to splits: the dataset's predefined ones, or a seeded holdout."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from mmseg_iboxcla.structures.records import Record, Split

DEFAULT_HOLDOUT = 0.05
SPLITS: tuple[Split, ...] = ('train', 'val', 'test')
Splits = dict[Split, list[Record]]

_WORD_BOUNDARY = re.compile(r'(?<=[a-z])(?=[A-Z])')  # TestEasyDataset
_SPLIT_WORD = re.compile(
    r'(?:^|[ _.-])(?:(train(?:ing|val(?:id)?)?)|(val(?:id(?:ation)?)?)|(test(?:ing)?))'
    r'(?:_?(?:data)?set|\d+)?(?:$|[ _.-])',
    re.IGNORECASE,
)
# These words have other meanings, so they name a split only on their own.
_SPLIT_SYNONYM = re.compile(
    r'(?:(learn(?:ing)?)|(dev(?:elopment)?|eval(?:uation)?|tun(?:e|ing))|(h[oe]ld[ _-]?out))'
    r'(?:[ _-]?(?:data|set|dataset))?',
    re.IGNORECASE,
)


@cache
def parse_split_name(text: str) -> Split | None:
    """Return the split named by the outermost matching path component, such as `train2017`."""
    for part in text.split('/'):
        words = _WORD_BOUNDARY.sub(' ', part)
        if match := _SPLIT_WORD.search(words) or _SPLIT_SYNONYM.fullmatch(part):
            return SPLITS[(match.lastindex or 1) - 1]
    return None


def infer_split(file: str) -> Split | None:
    return parse_split_name(file.rpartition('/')[0])


def declare_split(record: Record, value: str | None) -> None:
    """Set the split that a label file states. An empty value, or CVAT's `default`, states none."""
    if not value or value.lower() == 'default':
        return
    if (split := parse_split_name(value)) is None:
        raise ValueError(f'the split must be train, val or test, got {value!r}')
    if record.has_declared_split and record.split != split:
        raise ValueError(f'the image is in two splits, {record.split} and {split}')
    record.split, record.has_declared_split = split, True


def compute_shuffle_key(name: str, seed: int) -> bytes:
    """Compute a seeded sort key that depends on neither the machine nor the other records."""
    return hashlib.blake2b(f'{seed}/{name}'.encode(errors='replace'), digest_size=8).digest()


def sample_fraction(records: Sequence[Record], fraction: float, seed: int = 0) -> list[Record]:
    """Sample a seeded `fraction` of the records. A larger sample contains every smaller one."""
    ordered = sorted(records, key=lambda record: compute_shuffle_key(f'share/{record.name}', seed))
    return ordered[: round(fraction * len(records))]


def find_group_ids(records: Sequence[Record]) -> list[str]:
    """Return each record's coarsest group: its patient, its video's patient, or else its video."""
    patients_by_video = defaultdict(set)
    for record in records:
        if record.patient and record.video:
            patients_by_video[record.video].add(record.patient)

    def find_group_id(record: Record) -> str:
        # Video ids may restart for each patient, so only a video of one patient identifies them.
        patients = patients_by_video.get(record.video or '', ())
        video_patient = min(patients) if len(patients) == 1 else None
        return record.patient or video_patient or record.video or record.name

    return list(map(find_group_id, records))


def split_holdout(
    records: Sequence[Record], fraction: float, seed: int = 0
) -> tuple[list[Record], list[Record]]:
    """Split into training records and about `fraction` for validation, by patient, then video.

    A single group cannot be split, and is used for training.
    """
    group_ids = find_group_ids(records)
    sizes = Counter(group_ids)
    if len(sizes) < 2:
        return list(records), []
    target_count = max(1, round(fraction * len(records)))
    val_groups, count = set(), 0
    for group in sorted(sizes, key=lambda group: compute_shuffle_key(group, seed)):
        if count < target_count and count + sizes[group] <= min(2 * target_count, len(records) - 1):
            val_groups.add(group)
            count += sizes[group]
    val_groups = val_groups or {min(sizes, key=sizes.__getitem__)}
    pairs = list(zip(records, group_ids, strict=True))
    return (
        [record for record, group in pairs if group not in val_groups],
        [record for record, group in pairs if group in val_groups],
    )


def assign_splits(records: Sequence[Record], holdout: float, seed: int = 0) -> Splits:
    """Apply the predefined splits. Without a validation split, hold out the fraction `holdout`."""
    by_split = {name: [r for r in records if (r.split or 'train') == name] for name in SPLITS}
    if not by_split['val'] and by_split['train'] and holdout:
        by_split['train'], by_split['val'] = split_holdout(by_split['train'], holdout, seed)
    return by_split


def select_split(
    records: Sequence[Record], split: Split, holdout: float, seed: int = 0
) -> list[Record]:
    """Return the records of `split`, with the fallbacks of `get_split`."""
    return get_split(assign_splits(records, holdout, seed), split, holdout)


def get_split(by_split: Splits, split: Split, holdout: float) -> list[Record]:
    """Look up `split`. 'test' falls back to 'val' and, with `holdout=0`, both to what there is."""
    if split == 'train':
        return by_split['train']
    return (
        by_split[split]
        or by_split['val']
        or ([] if holdout else by_split['train'] or by_split['test'])
    )
