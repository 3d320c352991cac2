"""mmengine's `AmpOptimWrapper` refuses CPUs.

mmseg's `train.py --amp` accepts no other type name, so this one shadows it in mmseg's scope.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine import optim
from mmengine.device import get_device
from mmseg.registry import OPTIM_WRAPPERS
from torch import nn

from mmseg_iboxcla.utils.device import get_autocast_dtype


@OPTIM_WRAPPERS.register_module()
class AmpOptimWrapper(optim.AmpOptimWrapper):
    """Train with mixed precision on any device.

    Args:
        loss_scale: mmengine's loss scaling setting, used only with float16.
        dtype: The autocast dtype or its name. 'auto' selects the fastest that the device supports.
    """

    def __init__(self, loss_scale: Any = 'dynamic', dtype: Any = None, **kwargs: Any) -> None:
        device = get_device()
        if dtype == 'auto' or (dtype is None and device == 'cpu'):
            dtype = get_autocast_dtype(device)
        dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        if dtype in (torch.bfloat16, torch.float32):
            # Only float16 requires loss scaling.
            optim.OptimWrapper.__init__(self, **kwargs)
            self.loss_scaler = torch.GradScaler(enabled=False)
            self._scale_update_param = None
            self.cast_dtype = dtype
        else:
            super().__init__(loss_scale=loss_scale, dtype=dtype, **kwargs)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        base = optim.OptimWrapper if self.cast_dtype == torch.float32 else optim.AmpOptimWrapper
        with base.optim_context(self, model):
            yield
