"""The training runner: reproducible, resumable and safe to interrupt."""

import logging
import os
import re
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.runner import CheckpointLoader
from mmseg.registry import RUNNERS
from torch import nn

from mmseg_iboxcla.compat.checkpoints import parse_literal_config
from mmseg_iboxcla.datasets.sources import cache_sources
from mmseg_iboxcla.engine.base_runner import BaseRunner
from mmseg_iboxcla.engine.bit_depth import store_bit_depth
from mmseg_iboxcla.engine.hooks.progress_hooks import ProgressBarHook
from mmseg_iboxcla.engine.hooks.setup_hooks import ConfigFileHook, EpochSeedHook, SetupCheckHook
from mmseg_iboxcla.engine.resume import find_differences, find_latest_checkpoint, summarize_run
from mmseg_iboxcla.engine.unwrap import unwrap_model
from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.fileio.atomic_write import lock_directory, write_atomically
from mmseg_iboxcla.models.utils.weights import load_weights_for_fine_tuning
from mmseg_iboxcla.utils.device import disable_malloc_trimming

_MAX_LISTED_DIFFERENCES = 12


def _require_own_work_dir(cfg: Config) -> None:
    """Raise if training would overwrite another run's checkpoints or model file."""
    checkpoint_path = find_latest_checkpoint(cfg)
    if checkpoint_path is not None and not cfg.get('resume'):
        remedy = 'Pass --resume to continue it, or choose another --work-dir.'
        raise FileError(checkpoint_path.parent, f'this directory contains another run. {remedy}')
    if checkpoint_path is None and Path(cfg['work_dir'], 'model.safetensors').exists():
        message = 'this directory contains another run. Choose another --work-dir.'
        raise FileError(cfg['work_dir'], message)


def _get_saved_load_from(meta: dict) -> str | None:
    return parse_literal_config(meta.get('cfg', '')).get('load_from')


def _is_user_warning(record: logging.LogRecord) -> bool:
    """Accept warnings and errors, except mmengine's about its own defaults."""
    is_about_defaults = re.search('will be deprecated|save_param_scheduler', record.getMessage())
    return record.levelno >= logging.WARNING and not is_about_defaults


@RUNNERS.register_module()
class WeakRunner(BaseRunner):
    """Train reproducibly, and never overwrite another run. Set `runner_type='WeakRunner'`."""

    _has_loaded: bool

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'WeakRunner':
        _require_own_work_dir(cfg)  # Before the runner creates a log directory there.
        if get_device() == 'cpu':
            disable_malloc_trimming()
        runner = super().from_cfg(cfg)
        # Not in `runner.cfg`, which is saved and may be reused on another machine.
        if loader := runner._train_dataloader:
            # Training on a CPU already uses every core.
            max_workers = 0 if get_device() == 'cpu' else os.cpu_count() or 0
            loader['num_workers'] = min(loader.get('num_workers', 0), max_workers)
            if not loader['num_workers']:
                loader.update(persistent_workers=False, prefetch_factor=None)
        return runner

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        hooks = self.cfg.get('custom_hooks') or ()
        if any(hook['type'] == ProgressBarHook.__name__ for hook in hooks):
            logger.handlers[0].addFilter(_is_user_warning)  # The log file is not filtered.
        return logger

    def build_train_loop(self, loop: Any) -> Any:
        built_loop = super().build_train_loop(loop)
        configs = self.cfg, self._train_dataloader, self._val_dataloader, self._test_dataloader
        if store_bit_depth(configs, built_loop.dataloader.dataset):
            return super().build_train_loop(loop)  # With the loader's new `bit_depth`.
        return built_loop

    def _maybe_compile(self, target: str) -> None:
        """Compile only the backbones: the losses have label-dependent control flow."""
        if options := self.cfg.get('compile'):
            for name, module in unwrap_model(self).named_modules():
                if name in ('backbone', 'teacher.backbone'):
                    module.compile(**{} if options is True else options)

    def dump_config(self) -> None:
        """Leave this to `ConfigFileHook`, so that a failed resume overwrites nothing."""

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        for hook in (SetupCheckHook(), ConfigFileHook(), EpochSeedHook()):
            self.register_hook(hook, 'HIGHEST')
        super().register_default_hooks(hooks)

    @cache_sources()
    def train(self) -> nn.Module:
        with lock_directory(self.work_dir, '--work-dir') if self.rank == 0 else nullcontext():
            _require_own_work_dir(self.cfg)  # Another run may have ended since `from_cfg`.
            return super().train()

    @cached_property
    def _run_summary(self) -> dict[str, Any]:
        return summarize_run(self)

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        if self._resume and (checkpoint_path := self._select_resume_checkpoint()):
            self.logger.warning(f'Resuming from {checkpoint_path}')
            self.resume(str(checkpoint_path))
            return
        if self._resume:
            self.logger.warning(f'Nothing to resume in {self.work_dir}: starting a new run.')
        if self._load_from is not None:
            checkpoint = CheckpointLoader.load_checkpoint(self._load_from, map_location='cpu')
            weights = checkpoint.get('state_dict', checkpoint)
            load_weights_for_fine_tuning(unwrap_model(self), weights)
            self._has_loaded = True

    def _select_resume_checkpoint(self) -> StrPath | None:
        """Select `load_from`, as mmseg does, unless it only holds the run's initial weights."""
        latest_path = find_latest_checkpoint(self.cfg)
        if latest_path is not None:
            meta = CheckpointLoader.load_checkpoint(str(latest_path), 'cpu')['meta']
            self._require_same_run(latest_path, meta)
            if self._load_from == _get_saved_load_from(meta):
                return latest_path
        if self._load_from is None:
            return latest_path
        checkpoint = CheckpointLoader.load_checkpoint(self._load_from, 'cpu')
        if 'optimizer' not in checkpoint:
            return latest_path
        self._require_same_run(self._load_from, checkpoint['meta'])
        # Otherwise `config.py` would record the checkpoint as the initial weights.
        self.cfg.load_from = _get_saved_load_from(checkpoint['meta'])
        return self._load_from

    def _require_same_run(self, checkpoint_path: StrPath, meta: dict) -> None:
        if differences := find_differences(self, self._run_summary, meta):
            if (omitted_count := len(differences) - _MAX_LISTED_DIFFERENCES) > 0:
                differences[_MAX_LISTED_DIFFERENCES:] = [f'... and {omitted_count} more']
            raise FileError(
                checkpoint_path,
                '\n  '.join(['--resume cannot change the run:', *differences])
                + "\nResume with the run's own data and config.py. To train on from these weights, "
                'choose another --work-dir and pass --cfg-options load_from=FILE without --resume.',
            )

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        kwargs['meta'] = dict(kwargs.get('meta') or {}, run_summary=self._run_summary)
        with write_atomically(Path(out_dir, filename)) as temporary_path:
            super().save_checkpoint(out_dir, temporary_path.name, *args, **kwargs)
