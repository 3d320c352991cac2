"""Register every component with MMSegmentation, and apply the patches in `compat`."""

import mmseg_iboxcla.compat.mmcv_ops

# isort: split
import mmseg_iboxcla.datasets
import mmseg_iboxcla.evaluation.metrics
import mmseg_iboxcla.maxmargin.loop
import mmseg_iboxcla.maxmargin.segmentor  # noqa: F401
from mmseg_iboxcla.compat import amp, image_loading, tta, visualization  # noqa: F401
from mmseg_iboxcla.compat.checkpoints import register_checkpoint_loader
from mmseg_iboxcla.compat.imports import disable_mmpretrain_multimodal, restore_find_loader
from mmseg_iboxcla.compat.runner_selection import redirect_stock_runner
from mmseg_iboxcla.engine.base_runner import BaseRunner

restore_find_loader()
disable_mmpretrain_multimodal()
register_checkpoint_loader()
redirect_stock_runner(BaseRunner, __name__)
