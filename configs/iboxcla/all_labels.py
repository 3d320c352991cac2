# Every label type in one run. Here they are derived from masks; annotated ones mix the same way.
_base_ = './light.py'

mix = dict(type='MaskToMixedLabels', masks=1, boxes=3, scribbles=2, tags=2, none=2)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            _base_.load_image,
            dict(type='LoadLabels'),
            mix,
            _base_.zoom,
            *_base_.finish_training,
        ]
    )
)
