# AdamW with linear warm-up and cosine decay.
optim_wrapper = dict(
    type='AmpOptimWrapper',
    dtype='auto',
    constructor='GroupedOptimWrapperConstructor',
    optimizer=dict(type='AdamW', lr=2e-3, weight_decay=0.01, fused=True),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=100),
    # Without `end`, the decay spans `max_epochs`.
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False),
]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=10, val_interval=5)
