"""Stop a diverged run before it corrupts the weights or a checkpoint."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch import nn

from mmseg_iboxcla.engine.unwrap import unwrap_model
from mmseg_iboxcla.errors import UserError


def _check_losses(model: nn.Module, arguments: tuple, batch: dict, losses: dict) -> None:
    if batch.get('mode') == 'loss' and not torch.stack(list(losses.values())).isfinite().all():
        image_paths = ', '.join(sample.img_path for sample in batch['data_samples'])
        raise UserError(
            f'The loss is not finite on {image_paths}. The step was skipped. Check those images, '
            'or lower the learning rate.'
        )


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Check the losses before each optimizer step, and the weights before each checkpoint."""

    priority = 'HIGH'

    def before_train(self, runner: Runner) -> None:
        self._handle = unwrap_model(runner).register_forward_hook(_check_losses, with_kwargs=True)

    def after_train_epoch(self, runner: Runner) -> None:
        # A finite loss can have a non-finite gradient, and after the last step no loss shows it.
        if not all(weight.isfinite().all() for weight in runner.model.parameters()):
            raise UserError('The weights diverged, and were not saved. Lower the learning rate.')

    def after_train(self, runner: Runner) -> None:
        self._handle.remove()
