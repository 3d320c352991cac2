# IBoxCLA as the paper specifies it. docs/method.md lists the choices that it leaves open.
_base_ = [
    '../_base_/models/iboxcla.py',
    '../_base_/datasets/polyp.py',
    '../_base_/schedules/constant.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    data_preprocessor=_base_.imagenet_preprocessor,
    backbone=dict(type='TimmBackbone', model_name='pvt_v2_b2.in1k'),
    neck=dict(type='RFBNeck', channels=32),
    teacher_view=dict(jitter=0.3, hue=0.05, scales=(0.75, 1, 1.25)),
)
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.99))

set_pipelines(_base_, test_size=_base_.resize.scale)
