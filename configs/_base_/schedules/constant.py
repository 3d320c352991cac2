# The paper's schedule: AdamW at a constant learning rate.
optim_wrapper = dict(
    type='AmpOptimWrapper',
    dtype='auto',
    constructor='GroupedOptimWrapperConstructor',
    optimizer=dict(type='AdamW', lr=1e-4, weight_decay=1e-4, fused=True),
    clip_grad=dict(max_norm=1.0),
)
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=100, val_interval=5)
