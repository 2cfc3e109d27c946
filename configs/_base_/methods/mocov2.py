# MMPretrain's MoCo v2 recipe.
model = dict(
    type='MoCo',
    # ImageNet's 65536 would hold every knee eleven times, as its own negative. This length fits
    # 64 images on each of 1, 2, 3, 4, 6, 8, 12, 16 or 24 processes.
    queue_len=3072,
    feat_dim=128,
    momentum=0.001,
    backbone=dict(type='ResNet', depth=50, norm_cfg=dict(type='BN'), zero_init_residual=False),
    neck=dict(type='MoCoV2Neck', in_channels=2048, hid_channels=2048, out_channels=128),
    head=dict(type='ContrastiveHead', loss=dict(type='CrossEntropyLoss'), temperature=0.2),
)
optim_wrapper = dict(
    type='AutoAmpOptimWrapper', optimizer=dict(type='SGD', lr=0.03, momentum=0.9, weight_decay=1e-4)
)
auto_scale_lr = dict(enable=True, base_batch_size=256)
param_scheduler = dict(type='WarmupCosineLR', warmup=0.0, by_epoch=False)
