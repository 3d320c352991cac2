# Layer-wise learning rate decay for a 12-block ViT: 6e-5 in the last block, multiplied by 0.85
# for each earlier block.
_base_ = './cosine.py'

optim_wrapper = dict(
    paramwise_cfg=dict(
        custom_keys={
            'backbone': dict(lr_mult=0.03),
            'presence_head': dict(lr_mult=0.25),
            **{
                f'model.blocks.{block}.': dict(lr_mult=0.03 * 0.85 ** (11 - block))
                for block in range(12)
            },
        }
    )
)
