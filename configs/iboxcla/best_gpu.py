# `best` for a GPU: no frozen blocks, larger inputs and more epochs. It is unmeasured.
_base_ = './best.py'
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(
    backbone=dict(img_size=448, drop_path_rate=0.1, frozen=['reg_token', *_base_.embeddings])
)
default_hooks = dict(teacher=dict(decay=0.998, warmup=0.5))

zoom = dict(_base_.zoom, size=(448, 448))
set_pipelines(
    _base_,
    test_size=(448, 448),
    train_pipeline=[*_base_.load_prior, _base_.patches, zoom, *_base_.finish_training],
)
train_dataloader = dict(batch_size=16)
train_cfg = dict(max_epochs=50, val_interval=5)
