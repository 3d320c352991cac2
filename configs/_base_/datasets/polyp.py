# PraNet's split under DATA_ROOT, with training boxes derived from its masks.
data_root = '{{$DATA_ROOT:data/polyp}}'
train_root = f'{data_root}/TrainDataset'

load_image = dict(type='LoadImageFromFile', imdecode_backend='iboxcla')
resize = dict(type='Resize', scale=(352, 352), keep_ratio=False, interpolation='area')
load_boxes = [load_image, dict(type='LoadLabels'), dict(type='MaskToBox')]
finish_training = [dict(type='RandomFlipTurn'), dict(type='BoxToMask'), dict(type='PackWeakInputs')]
# Test labels are loaded after the resize, so that they are scored at their original resolution.
finish_testing = [dict(type='LoadLabels'), dict(type='PackWeakInputs')]

test_pipeline = [load_image, resize, *finish_testing]

train_dataloader = dict(
    batch_size=16,
    num_workers=8,
    sampler=dict(type='DefaultSampler', shuffle=True),
    worker_init_fn=dict(type='keep_worker_seed'),
    dataset=dict(
        type='PolypDataset',
        data_root=train_root,
        split='train',
        pipeline=[*load_boxes, resize, *finish_training],
    ),
)
val_dataloader = dict(
    batch_size=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='PolypDataset',
        data_root=train_root,
        split='val',
        held_out_from=train_root,
        pipeline=test_pipeline,
    ),
)
test_dataloader = dict(
    batch_size=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='PolypDataset',
        data_root=f'{data_root}/TestDataset',
        split='test',
        pipeline=test_pipeline,
    ),
)
