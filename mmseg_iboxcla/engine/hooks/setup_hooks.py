"""Hooks that `WeakRunner` registers in every run, so that no config has to list them."""

from pathlib import Path

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner, set_random_seed

from mmseg_iboxcla.engine.hooks.ema_teacher_hook import EMATeacherHook
from mmseg_iboxcla.engine.unwrap import unwrap_model
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.atomic_write import write_atomically
from mmseg_iboxcla.models import WeakEncoderDecoder


class SetupCheckHook(Hook):
    """Check that the model, the dataset and the hooks are consistent."""

    def before_train(self, runner: Runner) -> None:
        model = unwrap_model(runner)
        metainfo = runner.train_dataloader.dataset.metainfo
        classes = metainfo['classes']
        if len(classes) != model.num_classes:
            raise UserError(
                f'num_classes must match the classes of the data ({", ".join(classes)}), got '
                f'{model.num_classes}. Set num_classes={len(classes)}.'
            )
        if isinstance(model, WeakEncoderDecoder) and not metainfo.get('has_background', True):
            raise UserError('metainfo.has_background must be True for this model, got False.')
        has_ema_hook = any(isinstance(hook, EMATeacherHook) for hook in runner.hooks)
        if getattr(model, 'teacher', None) is not None and not has_ema_hook:
            raise UserError('No hook updates the teacher. Add EMATeacherHook to custom_hooks.')
        if runner.val_loop and runner.val_dataloader.dataset.metainfo.get('has_masks'):
            runner.logger.info('Validation uses masks. Its scores do not select the weights.')


class ConfigFileHook(Hook):
    """Write `config.py` without `resume` and `launcher`, which describe one invocation only."""

    @master_only
    def before_train(self, runner: Runner) -> None:
        cfg = runner.cfg.copy()
        cfg.merge_from_dict(dict(resume=False, launcher='none'))
        with write_atomically(Path(runner.work_dir, 'config.py')) as temporary_path:
            cfg.dump(str(temporary_path))


class EpochSeedHook(Hook):
    """Seed each epoch from the seed, rank and epoch, so that a resumed run is reproducible."""

    def before_train_epoch(self, runner: Runner) -> None:
        sequence = np.random.SeedSequence([runner.seed, runner.rank, runner.epoch])
        set_random_seed(int(sequence.generate_state(1)[0]))
