"""The runner, hooks and optimizer construction."""

# ruff: noqa: F401
from mmseg_iboxcla.engine.hooks.calibration_hook import CalibrationHook
from mmseg_iboxcla.engine.hooks.ema_teacher_hook import EMATeacherHook
from mmseg_iboxcla.engine.hooks.finite_loss_hook import FiniteLossHook
from mmseg_iboxcla.engine.hooks.model_file_hook import ModelFileHook
from mmseg_iboxcla.engine.hooks.prior_cache_hook import PriorCacheHook
from mmseg_iboxcla.engine.hooks.progress_hooks import ProgressBarHook, ProgressPlotHook
from mmseg_iboxcla.engine.optimizers.grouped_constructor import GroupedOptimWrapperConstructor
from mmseg_iboxcla.engine.runner import WeakRunner
