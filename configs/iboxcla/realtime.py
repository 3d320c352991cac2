# Ten blocks of DINOv2-S at 224 pixels, trained on SAM's masks: for video on a CPU.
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
        model_name='vit_small_patch14_dinov2.lvd142m',
        out_indices=(3, 5, 7, 9),
        img_size=224,
        dynamic_img_size=True,
        frozen=[*_base_.embeddings, 'blocks.0.', 'blocks.1.', 'blocks.2.'],
    ),
    neck=dict(type='TokenNeck', channels=32, unfold=True),
    losses=dict(ibox=dict(loss_weight=0.5), prior=dict(type='PriorLoss', loss_weight=2.0)),
    student_view=dict(scales=(0.75, 0.875, 1.0)),
    teacher_view=dict(scales=(1.0,)),
)
# During `warmup` the cached prior replaces the teacher, which saves its forward pass.
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.99, warmup=0.9))

patches = dict(type='RandomObjectPatches')
zoom = dict(_base_.zoom, size=(224, 224))
set_pipelines(
    _base_,
    test_size=(224, 224),
    train_pipeline=[*_base_.load_prior, patches, zoom, *_base_.finish_training],
)
train_dataloader = dict(batch_size=8)
train_cfg = dict(max_epochs=10, val_interval=10)
