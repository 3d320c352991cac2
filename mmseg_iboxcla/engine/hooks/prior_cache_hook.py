"""Compute the prior masks before training, on the training device."""

from mmengine.dist import barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_iboxcla.datasets.transforms.prior import BoxToPrior
from mmseg_iboxcla.utils.progress import track_progress


@HOOKS.register_module()
class PriorCacheHook(Hook):
    """Fill the cache of the pipeline's `BoxToPrior`, splitting the images between the ranks."""

    priority = 'HIGH'  # Before `ProgressBarHook` starts.

    def before_train(self, runner: Runner) -> None:
        dataset = runner.train_dataloader.dataset
        for transform in dataset.pipeline.transforms:
            if isinstance(transform, BoxToPrior):
                indices = range(runner.rank, len(dataset), runner.world_size)
                for index in track_progress(indices, 'Prompting SAM', len(indices)):
                    dataset[index]
                transform.release_prompter()
                barrier()
