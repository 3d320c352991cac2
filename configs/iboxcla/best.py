# DINOv2-B, trained on SAM's masks: the largest recipe that a CPU can train.
_base_ = [
    '../_base_/models/iboxcla_confidence.py',
    '../_base_/datasets/polyp_prior.py',
    '../_base_/schedules/cosine_layer_decay.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    data_preprocessor=_base_.imagenet_preprocessor,
    backbone=dict(
        type='TimmBackbone',
        model_name='vit_base_patch14_reg4_dinov2.lvd142m',
        out_indices=(4, 7, 9, 11),
        img_size=280,
        dynamic_img_size=True,
        frozen=['reg_token', *_base_.embeddings, *[f'blocks.{block}.' for block in range(5)]],
    ),
    neck=dict(type='TokenNeck', channels=32, unfold=True),
    losses=dict(ibox=dict(loss_weight=0.5), prior=dict(type='PriorLoss', loss_weight=2.0)),
    student_view=dict(scales=(0.6, 0.7, 0.8, 0.9)),
    teacher_view=dict(scales=(0.8,)),
    test_cfg=dict(scales=(1, 0.83)),
)
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.99, warmup=0.9))

patches = dict(type='RandomObjectPatches')
zoom = dict(_base_.zoom, size=(280, 280))
set_pipelines(
    _base_,
    test_size=(406, 406),
    train_pipeline=[*_base_.load_prior, patches, zoom, *_base_.finish_training],
)
train_dataloader = dict(batch_size=8)
# `max_epochs` fits 150 minutes on two cores without bfloat16, including SAM's inference.
train_cfg = dict(max_epochs=6, val_interval=6)
