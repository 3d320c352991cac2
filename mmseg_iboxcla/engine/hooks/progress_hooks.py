"""Report training progress in the terminal and in `progress.png`."""

import atexit
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from mmengine.dist import is_main_process, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_iboxcla.fileio.atomic_write import write_atomically
from mmseg_iboxcla.utils.progress import create_progress_bar

_KEY_METRICS = ('mDice', 'Dice', 'boxDice', 'tagAccuracy', 'falseAlarms', 'mAcc', 'aAcc')


def _select_key_metrics(metrics: dict[str, float]) -> dict[str, float]:
    """Select `_KEY_METRICS`, scaled to [0, 1]. `IoUMetric` reports accuracy in percent."""
    values = {name.removeprefix('polyp/'): float(value) for name, value in metrics.items()}
    return {k: values[k] / (100 if k.endswith('Acc') else 1) for k in _KEY_METRICS if k in values}


@HOOKS.register_module()
class ProgressBarHook(Hook):
    """Show a progress bar and one line per validation instead of mmengine's console log."""

    def before_train(self, runner: Runner) -> None:
        self.bar = create_progress_bar(disable=not is_main_process())
        self.task = self.bar.add_task('Training', total=runner.max_iters, completed=runner.iter)
        self.bar.start()
        atexit.register(self.bar.stop)  # Restores the cursor if training is interrupted.

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: dict
    ) -> None:
        text = f'Epoch {runner.epoch + 1}/{runner.max_epochs}, loss {outputs["loss"].item():.3f}'
        self.bar.update(self.task, advance=1, description=text)

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        scores = ', '.join(f'{k} {v:.3f}' for k, v in _select_key_metrics(metrics).items())
        has_masks = runner.val_dataloader.dataset.metainfo.get('has_masks')
        label_type = 'masks' if has_masks else 'weak labels'
        self.bar.console.print(f'Epoch {runner.epoch}, validated against {label_type}: {scores}')

    def after_train(self, runner: Runner) -> None:
        self.bar.stop()
        atexit.unregister(self.bar.stop)


@HOOKS.register_module()
class ProgressPlotHook(Hook):
    """Plot each epoch's mean losses and the validation scores in `progress.png`."""

    priority = 'LOW'  # Before the checkpoint, which stores the curves for a resumed run.

    def before_train_epoch(self, runner: Runner) -> None:
        self._loss_sums: dict[str, float] = defaultdict(float)
        self._start_iteration = runner.iter

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: dict
    ) -> None:
        for name, value in outputs.items():
            self._loss_sums[name] += value.detach()

    def after_train_epoch(self, runner: Runner) -> None:
        step_count = runner.iter - self._start_iteration
        means = {k: float(total) / step_count for k, total in self._loss_sums.items()}
        self._update_plot(runner, runner.epoch + 1, means)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        self._update_plot(runner, runner.epoch, _select_key_metrics(metrics))

    @master_only
    def _update_plot(self, runner: Runner, epoch: int, values: dict[str, float]) -> None:
        curves = runner.message_hub.get_info('curves') or {}
        for name, value in values.items():
            curves.setdefault(name, {})[epoch] = value
        runner.message_hub.update_info('curves', curves)

        figure = Figure(figsize=(10, 4), layout='constrained')
        loss_axes, score_axes = figure.subplots(1, 2, sharex=True)
        for name, points in curves.items():
            if name in _KEY_METRICS or any(points.values()):
                axes = score_axes if name in _KEY_METRICS else loss_axes
                axes.plot(list(points), list(points.values()), '.-', label=name)
        for axes, title in ((loss_axes, 'Training loss'), (score_axes, 'Validation')):
            axes.set(title=title, xlabel='Epoch')
            axes.locator_params(axis='x', integer=True)
            axes.grid(alpha=0.3)
            if axes.lines:
                axes.legend()
        with write_atomically(Path(runner.work_dir, 'progress.png')) as temporary_path:
            figure.savefig(temporary_path)
