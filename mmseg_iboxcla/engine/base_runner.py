"""Fixes to mmengine's runner that training and testing both need."""

from pathlib import Path

import torch
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.hooks import LoggerHook
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODEL_WRAPPERS
from mmengine.runner import Runner
from torch import nn


class BaseRunner(Runner):
    """Run distributed jobs on CPUs, and protect `config.py` and the test scores file."""

    def setup_env(self, env_cfg: dict) -> None:
        if not self.distributed or get_device() != 'cpu':
            return super().setup_env(env_cfg)
        dist_cfg = dict(env_cfg.get('dist_cfg', {}), backend='gloo')
        # mmengine's `init_dist` selects a CUDA device under every launcher.
        set_device, torch.cuda.set_device = torch.cuda.set_device, lambda device: None
        try:
            super().setup_env(dict(env_cfg, dist_cfg=dist_cfg))
        finally:
            torch.cuda.set_device = set_device

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if not self.distributed or get_device() != 'cpu':
            return super().wrap_model(model_wrapper_cfg, model)
        # `device_ids` and SyncBN both require CUDA.
        wrapper_cfg = model_wrapper_cfg or dict(
            broadcast_buffers=False,
            find_unused_parameters=self.cfg.get('find_unused_parameters', False),
        )
        defaults = dict(type='MMDistributedDataParallel', module=revert_sync_batchnorm(model))
        return MODEL_WRAPPERS.build(wrapper_cfg, default_args=defaults)

    def dump_config(self) -> None:
        """Dump the config, unless that would overwrite the file that it was read from."""
        source = self.cfg.filename
        if source is None or Path(source).resolve().parent != Path(self.work_dir).resolve():
            super().dump_config()

    def test(self) -> dict:
        # Otherwise all ranks write the scores to one JSON file concurrently.
        for hook in self.hooks:
            if isinstance(hook, LoggerHook):
                hook.after_test_epoch = master_only(hook.after_test_epoch)
        return super().test()
