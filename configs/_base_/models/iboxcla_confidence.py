# Shared by fast, best, realtime and realtime_cnn: a three-level decode head, a confidence head,
# self-training, and prediction with the EMA teacher.
_base_ = './iboxcla.py'

# Prefixes of a ViT's embedding parameters, for `backbone.frozen`.
embeddings = ['cls_token', 'pos_embed', 'patch_embed']

model = dict(
    decode_head=dict(levels=3, deconvolve=False),
    presence_head=dict(type='ConfidenceHead'),
    negative_weight=0.0,
    losses=dict(
        ibox=dict(loss_weight=2.0),
        cla=dict(level=1, temperature=0.2, loss_weight=0.5),
        px=dict(harden=0.2),
        absence=dict(loss_weight=0.25),
        self_training=dict(type='SelfTrainingLoss'),
        projection=dict(type='BoxProjectionLoss', loss_weight=0.25),
    ),
    student_view=dict(jitter=0.35, hue=0.04, cast=0.15, blur=0.008),
    predict_with='teacher',
    test_cfg=dict(temperature=0.33, mixed_precision=True),
)
