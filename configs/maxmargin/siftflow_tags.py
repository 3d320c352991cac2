# The max-margin learner on SIFT-Flow, whose images are 256x256 pixels. Its accuracy is unmeasured.
_base_ = './msrc21_tags.py'
from mmseg_iboxcla.configs._base_.pipelines import set_pipelines  # noqa: E402

model = dict(num_classes=33)
set_pipelines(_base_, test_size=(308, 308))
train_pipeline = [*_base_.train_pipeline[:3], _base_.resize, _base_.pack]

root = '{{$DATA_ROOT:data/siftflow}}'
data = dict(type='SIFTFlowDataset', data_root=root, pipeline=_base_.test_pipeline)
train_dataloader = dict(dataset=dict(data, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data, held_out_from=root))
test_dataloader = dict(dataset=data)
