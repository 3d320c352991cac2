# EfficientNet-B0, trained on SAM's masks: for video on a CPU without bfloat16.
_base_ = [
    '../_base_/models/iboxcla_confidence.py',
    '../_base_/datasets/polyp_prior.py',
    '../_base_/schedules/cosine.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    data_preprocessor=_base_.imagenet_preprocessor,
    backbone=dict(
        type='TimmBackbone',
        model_name='efficientnet_b0.ra_in1k',
        out_indices=(2, 3, 4),
        # These layers have the largest feature maps, so their backward pass is the most expensive.
        frozen=['conv_stem', 'bn1', 'blocks.0.', 'blocks.1.'],
    ),
    neck=dict(type='RFBNeck'),
    presence_head=dict(channels=64, depth=1),
    losses=dict(
        ibox=dict(loss_weight=0.5), cla=dict(level=0), prior=dict(type='PriorLoss', loss_weight=2.0)
    ),
    student_view=dict(scales=(5 / 9, 6 / 9, 7 / 9, 1.0)),
    teacher_view=dict(scales=(7 / 9,)),
)
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.995, warmup=0.96))

patches = dict(type='RandomObjectPatches')
zoom = dict(_base_.zoom, size=(288, 288))
set_pipelines(
    _base_,
    test_size=(256, 256),
    train_pipeline=[*_base_.load_prior, patches, zoom, *_base_.finish_training],
)
train_dataloader = dict(batch_size=8)

lr_multipliers = dict(backbone=dict(lr_mult=0.4), presence_head=dict(lr_mult=0.25))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=lr_multipliers))
train_cfg = dict(max_epochs=17, val_interval=17)
