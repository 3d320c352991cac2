# `fast` on boxes with edge errors of up to 20%. `model.box_tolerance=0.2` compensates for them.
_base_ = '../fast.py'

loosen = dict(type='LoosenBoxes', amount=0.2)
train_dataloader = dict(
    dataset=dict(
        pipeline=[*_base_.load_boxes, loosen, _base_.patches, _base_.zoom, *_base_.finish_training]
    )
)
