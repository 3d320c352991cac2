"""Access a runner's model through its distributed wrapper."""

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from mmseg_iboxcla.models import WeakEncoderDecoder


def unwrap_model(runner: Runner) -> WeakEncoderDecoder:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model
