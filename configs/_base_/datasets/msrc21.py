# MSRC-21 in the directory DATA_ROOT, with training tags derived from its masks.
load_image = dict(type='LoadImageFromFile', imdecode_backend='iboxcla')
resize = dict(type='Resize', scale=(364, 252), keep_ratio=False)
load_labels, pack = dict(type='LoadLabels'), dict(type='PackWeakInputs')
test_pipeline = [load_image, resize, load_labels, pack]

loader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False))
data = dict(type='MSRC21Dataset', data_root='{{$DATA_ROOT:data/msrc21}}', pipeline=test_pipeline)
train_pipeline = [load_image, load_labels, dict(type='MaskToTags'), resize, pack]
train_dataloader = dict(loader, dataset=dict(data, split='train', pipeline=train_pipeline))
val_dataloader = dict(loader, dataset=dict(data, split='val', held_out_from=data['data_root']))
test_dataloader = dict(loader, dataset=dict(data, split='test'))
