"""Batches with a fixed ratio between a dataset's sources."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmengine.registry import FUNCTIONS
from mmseg.registry import DATA_SAMPLERS

from mmseg_iboxcla.errors import UserError


@DATA_SAMPLERS.register_module()
class SourceRatioSampler(DefaultSampler):
    """Interleave the sources of a `WeakDataset` or `ConcatDataset` evenly, on every rank.

    An epoch is one pass over the first source. The other sources continue from their position in
    the previous epoch, so that no image of a source repeats before all have been sampled.

    Args:
        dataset: A dataset with `cumulative_sizes`.
        ratio: The relative weight of each source. `(1, 3)` puts 4 and 12 images in a batch of 16.
    """

    def __init__(self, dataset: Any, ratio: Sequence[float], **kwargs: Any) -> None:
        super().__init__(dataset, **kwargs)
        self.starts = [0, *dataset.cumulative_sizes]
        sizes = np.diff(self.starts)
        if len(ratio) != len(sizes) or min(ratio) <= 0:
            raise UserError(f'ratio must be {len(sizes)} numbers > 0, one per source; got {ratio}.')
        if min(sizes) == 0:
            raise UserError(f'ratio requires non-empty sources, got sizes {sizes.tolist()}.')
        first_count = math.ceil(sizes[0] / self.world_size)
        self.counts = [max(1, round(first_count * weight / ratio[0])) for weight in ratio]
        self.num_samples = sum(self.counts)

    def __iter__(self) -> Iterator[int]:
        indices = np.concatenate([self._sample_source_indices(i) for i in range(len(self.counts))])
        positions = np.concatenate([(np.arange(count) + 0.5) / count for count in self.counts])
        return iter(indices[np.argsort(positions, kind='stable')].tolist())

    def _sample_source_indices(self, source: int) -> np.ndarray:
        """Slice this epoch's and rank's indices from the source's sequence of permutations."""
        start, size = self.starts[source], self.starts[source + 1] - self.starts[source]
        total_count = self.counts[source] * self.world_size
        first_pass, offset = divmod(self.epoch * total_count, size)
        passes = [
            np.random.default_rng([self.seed, source, first_pass + index]).permutation(size)
            for index in range(math.ceil((offset + total_count) / size))
        ]
        return start + np.concatenate(passes)[offset:][:total_count][self.rank :: self.world_size]


@FUNCTIONS.register_module()
def keep_worker_seed(worker_id: int) -> None:
    """Keep PyTorch's per-epoch worker seed. mmengine's seed is the same in every epoch."""
