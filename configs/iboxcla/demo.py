# `light` for `make demo`: a small, randomly initialized network on 128-pixel synthetic frames.
_base_ = './light.py'
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    backbone=dict(model_name='resnet10t', pretrained=False, channels=(32, 48, 64, 96)),
    student_view=dict(jitter=0.15, hue=0.0, cast=0.03),
)

size = (128, 128)
resize = dict(_base_.resize, scale=size)
set_pipelines(
    _base_, test_size=size, train_pipeline=[*_base_.load_boxes, resize, *_base_.finish_training]
)

optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1.0))))
train_cfg = dict(max_epochs=12)
