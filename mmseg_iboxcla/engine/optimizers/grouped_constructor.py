"""Merge parameter groups, so that a fused optimizer updates many tensors per kernel."""

import logging
from typing import Any

from mmengine.logging import MMLogger
from mmengine.optim import DefaultOptimWrapperConstructor
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """Apply mmengine's `paramwise_cfg` with one group per distinct setting, not per tensor."""

    def add_params(
        self, params: list[dict], module: nn.Module, prefix: str = '', **kwargs: Any
    ) -> None:
        if prefix:  # The base class recurses through here.
            return super().add_params(params, module, prefix, **kwargs)
        tensor_groups: list[dict] = []
        logger = MMLogger.get_current_instance()
        level = logger.level
        logger.setLevel(logging.ERROR)  # Suppresses a warning for each frozen teacher tensor.
        try:
            super().add_params(tensor_groups, module, **kwargs)
        finally:
            logger.setLevel(level)
        groups: dict[str, dict] = {}
        for settings in tensor_groups:
            tensors = settings.pop('params')
            groups.setdefault(repr(settings), dict(settings, params=[]))['params'] += tensors
        params += groups.values()
