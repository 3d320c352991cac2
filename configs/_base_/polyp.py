# The polyp dataset and the runtime settings, for a config that defines its own model and schedule.
_base_ = ['./datasets/polyp.py', './runtime.py']
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

set_pipelines(_base_, test_size=_base_.resize.scale)
