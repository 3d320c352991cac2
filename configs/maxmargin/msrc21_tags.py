# The max-margin learner on MSRC-21, trained on image tags. DATA_ROOT is the dataset directory.
_base_ = [
    '../_base_/models/maxmargin.py',
    '../_base_/datasets/msrc21.py',
    '../_base_/schedules/maxmargin.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(data_preprocessor=_base_.imagenet_preprocessor, num_classes=21)
set_pipelines(_base_, test_size=_base_.resize.scale)

# mAcc is the poster's "per class", and aAcc its "per pixel".
val_evaluator = dict(
    metrics=[dict(type='IoUMetric', prefix=''), dict(type='PolypMetric', prefix='polyp')]
)
test_evaluator = val_evaluator
