# Linear SVMs on frozen DINOv2-B features. The recipe adds `data_preprocessor` and `num_classes`.
model = dict(
    type='MaxMarginSegmentor',
    # Block 8 has the better spatial features, and block 11 the better class features.
    backbone=dict(
        type='TimmBackbone',
        model_name='vit_base_patch14_reg4_dinov2.lvd142m',
        out_indices=(8, 11),
        final_norm=True,
        dynamic_img_size=True,
    ),
    test_mode='ilt',
    mixed_precision=True,
    cache_dir='work_dirs/superpixel_cache',
)
