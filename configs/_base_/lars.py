# The optimizer of MMPretrain's BYOL and SimCLR recipes.
optim_wrapper = dict(
    type='AutoAmpOptimWrapper',
    optimizer=dict(type='FusedLARS', lr=4.8, momentum=0.9, weight_decay=1e-6),
    paramwise_cfg=dict(
        custom_keys={
            'bn': dict(decay_mult=0, lars_exclude=True),
            'bias': dict(decay_mult=0, lars_exclude=True),
            'downsample.1': dict(decay_mult=0, lars_exclude=True),  # a BatchNorm too
        }
    ),
)
auto_scale_lr = dict(enable=True, base_batch_size=4096)
param_scheduler = dict(type='WarmupCosineLR', warmup=0.05, by_epoch=False)
