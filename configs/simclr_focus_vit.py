# Focus pre-training of the last four blocks of DINOv2. `--backbone hf://timm/NAME` takes another
# network. docs/backbones.md shows why the rate is low.
_base_ = ['simclr_focus.py']

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmNetwork',
        model_name='vit_small_patch14_dinov2.lvd142m',
        out_layers=('last',),  # The neck averages the patch tokens, as a probe does.
        frozen_stages=8,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/vit_small_patch14_dinov2.lvd142m'),
    ),
    neck=dict(in_channels=384, hid_channels=1024),
    head=dict(temperature=0.2),
)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(
    _delete_=True,
    type='AutoAmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    # The new neck learns at the full rate. That rate would ruin the pre-trained blocks.
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))),
    clip_grad=dict(max_norm=1.0),
)
auto_scale_lr = dict(enable=False)  # AdamW's rate does not grow in proportion to the batch.
param_scheduler = dict(warmup=0.1)
default_hooks = dict(checkpoint=dict(interval=5), knn=dict(interval=5))
