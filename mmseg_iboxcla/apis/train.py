"""The `train` command."""

import sys
from typing import Any

from mmengine.runner import Runner
from mmseg.registry import RUNNERS

from mmseg_iboxcla.annotations.classes import merge_classes, require_known_classes
from mmseg_iboxcla.annotations.partition import Partition
from mmseg_iboxcla.annotations.validation import validate_images, validate_training_data
from mmseg_iboxcla.apis.recipes import TrainOptions, build_config
from mmseg_iboxcla.datasets.sources import cache_sources, read_sources
from mmseg_iboxcla.errors import raise_if_fatal
from mmseg_iboxcla.structures.records import Annotations


@cache_sources()
def train_model(*args: Any, **kwargs: Any) -> Runner:
    """Validate the data, build a config from the recipe, and train.

    Args:
        *args, **kwargs: The fields of `TrainOptions`, starting with `data` and `work_dir`.

    Returns:
        The finished runner. Its `work_dir` contains `model.safetensors`.
    """
    options = TrainOptions(*args, **kwargs)
    sources = read_sources(
        options.data,
        options.negatives,
        options.unlabelled,
        options.format,
        options.images,
        options.columns,
    )
    _validate_data(options, sources)
    runner = RUNNERS.build(build_config(options, sources))
    runner.train()
    return runner


def _validate_data(options: TrainOptions, sources: list[Annotations]) -> None:
    """Raise on the errors that `check` reports, and print its totals. Datasets log the warnings."""
    val = read_sources(filter(None, [options.val]), columns=options.columns)
    test = read_sources(filter(None, [options.test]), columns=options.columns)
    raise_if_fatal([p for source in (*sources, *val, *test) for p in validate_images(source)])
    seed = options.recipe_cfg.train_dataloader.dataset.get('seed', 0)
    partition = Partition(sources, options.holdout, seed, val, test)
    raise_if_fatal(validate_training_data(sources, partition))
    for source in (*val, *test):
        require_known_classes(source, sources)
    totals = partition.count_images()
    counts = ', '.join(f'{name} {count}' for name, count in totals.items())
    print(f'The data has {sum(totals.values())} images: {counts}.', file=sys.stderr)
    print(f'Its classes are {", ".join(merge_classes(sources))}.', file=sys.stderr)
