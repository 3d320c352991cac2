# `light`'s network trained only on the masks that SAM predicts from the boxes.
_base_ = '../light.py'

model = dict(
    losses=dict(ibox=None, cla=None, px=None, self_training=None, prior=dict(type='PriorLoss'))
)
prior = dict(type='BoxToPrior')
train_dataloader = dict(
    dataset=dict(pipeline=[*_base_.load_boxes, prior, _base_.zoom, *_base_.finish_training])
)
