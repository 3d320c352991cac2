custom_imports = dict(imports=['mmseg_iboxcla.plugin'])
default_scope = 'mmseg'
runner_type = 'WeakRunner'
randomness = dict(seed=0)
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0),
    dist_cfg=dict(backend='nccl'),
)

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=20),
    checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2),
    visualization=dict(type='WeakVisualizationHook'),
    finite=dict(type='FiniteLossHook'),
    prior=dict(type='PriorCacheHook'),
    calibration=dict(type='CalibrationHook'),
    progress=dict(type='ProgressPlotHook'),
    model_file=dict(type='ModelFileHook'),
)
visualizer = dict(
    type='SegLocalVisualizer',
    name='visualizer',
    vis_backends=[dict(type='LocalVisBackend')],
    alpha=0.4,
)

imagenet_preprocessor = dict(
    type='SegDataPreProcessor',
    mean=[123.675, 116.28, 103.53],
    std=[58.395, 57.12, 57.375],
    bgr_to_rgb=True,
    size_divisor=1,
)

val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
tta_model = dict(type='WeakTTAModel')
flip_views = dict(
    type='TestTimeAug',
    transforms=[
        [
            dict(type='RandomFlip', prob=0.0),
            dict(type='RandomFlip', prob=1.0, direction='horizontal'),
            dict(type='RandomFlip', prob=1.0, direction='vertical'),
        ],
        [dict(type='LoadLabels')],
        [dict(type='PackWeakInputs')],
    ],
)

val_evaluator = dict(type='WeakEvaluator', metrics=[dict(type='PolypMetric')])
test_evaluator = dict(
    type='WeakEvaluator',
    metrics=[
        dict(type='PolypMetric'),
        dict(type='DetectionMetric'),
        dict(type='IoUMetric', iou_metrics=['mIoU', 'mDice'], prefix='pooled'),
    ],
)
