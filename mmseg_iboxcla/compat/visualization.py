"""mmseg's `--show-dir` draws every 50th image of the first rank, and equal names collide."""

from collections.abc import Sequence
from itertools import chain

from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from mmseg.structures import SegDataSample

from mmseg_iboxcla.fileio.images import read_image


@HOOKS.register_module()
class WeakVisualizationHook(Hook):
    """Draw every test image, under its unique sample name.

    Args:
        draw: Whether to draw. `--show` and `--show-dir` set it. In a distributed test, all ranks
            must have the same number of batches, as they do with `DefaultSampler`.
        show: Whether to display each image in a window.
        wait_time: Seconds for which each image is displayed. 0 waits for a key press.
    """

    def __init__(self, draw: bool = False, show: bool = False, wait_time: float = 0.0) -> None:
        self.draw = draw
        self.display_options = dict(show=show, wait_time=wait_time)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict, outputs: Sequence[SegDataSample]
    ) -> None:
        if not self.draw:
            return
        # The visualizer's methods are no-ops on every rank but the first.
        batches = all_gather_object([sample.cpu() for sample in outputs])
        runner.visualizer.dataset_meta = runner.test_dataloader.dataset.metainfo
        for sample in chain(*batches) if is_main_process() else ():
            name = sample.name.replace('/', '__')
            image = read_image(sample.img_path)
            runner.visualizer.add_datasample(name, image, sample, **self.display_options)
