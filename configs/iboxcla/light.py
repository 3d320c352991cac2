# ResNet-18 at 224 pixels: minutes to train on a CPU, for quick trials.
_base_ = [
    '../_base_/models/iboxcla.py',
    '../_base_/datasets/polyp.py',
    '../_base_/schedules/cosine.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    data_preprocessor=_base_.imagenet_preprocessor,
    backbone=dict(type='TimmBackbone', model_name='resnet18.a1_in1k', out_indices=(1, 2, 3, 4)),
    neck=dict(type='LinearNeck', channels=32),
    decode_head=dict(deconvolve=False),
    losses=dict(
        ibox=dict(loss_weight=2.0),
        cla=dict(level=1, temperature=0.2, loss_weight=0.5),
        px=dict(harden=0.2),
        self_training=dict(type='SelfTrainingLoss'),
    ),
    student_view=dict(jitter=0.35, hue=0.04, cast=0.15),
    teacher_view=dict(),
)
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.98, warmup=0.5))

size = (224, 224)
zoom = dict(type='RandomZoom', size=size, zoom=(0.55, 1.5))
set_pipelines(
    _base_, test_size=size, train_pipeline=[*_base_.load_boxes, zoom, *_base_.finish_training]
)

optim_wrapper = dict(
    optimizer=dict(lr=3e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25)))
)
param_scheduler = [dict(_base_.param_scheduler[0], end=50), _base_.param_scheduler[1]]
train_cfg = dict(max_epochs=20, val_interval=2)
