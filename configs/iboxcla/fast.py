# The default recipe: DINOv2-S, sized for half an hour on two CPU cores.
_base_ = [
    '../_base_/models/iboxcla_confidence.py',
    '../_base_/datasets/polyp.py',
    '../_base_/schedules/cosine_layer_decay.py',
    '../_base_/runtime.py',
]
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    data_preprocessor=_base_.imagenet_preprocessor,
    backbone=dict(
        type='TimmBackbone',
        model_name='vit_small_patch14_dinov2.lvd142m',
        out_indices=(4, 7, 9, 11),
        img_size=280,
        dynamic_img_size=True,
        frozen=[*_base_.embeddings, 'blocks.0.', 'blocks.1.', 'blocks.2.'],
    ),
    neck=dict(type='TokenNeck', channels=32),
    # Downscaled batches train faster, and the full-scale ones preserve boundary accuracy.
    student_view=dict(scales=(0.6, 0.7, 0.8, 1.0)),
    teacher_view=dict(scales=(0.8,)),
)
default_hooks = dict(teacher=dict(type='EMATeacherHook', decay=0.99, warmup=0.6))

size = (280, 280)
patches = dict(type='RandomObjectPatches')
zoom = dict(type='RandomZoom', size=size, zoom=(0.55, 1.5))
# A `test_size` above the training size improves recall on small polyps.
set_pipelines(
    _base_,
    test_size=(336, 336),
    train_pipeline=[*_base_.load_boxes, patches, zoom, *_base_.finish_training],
)
train_dataloader = dict(batch_size=8)
train_cfg = dict(max_epochs=10, val_interval=5)
