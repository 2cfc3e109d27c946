# Fine-tune DINOv2. `--backbone` takes another hf://timm/NAME, or a checkpoint of
# simclr_focus_vit. docs/backbones.md shows why the rate is low.
_base_ = ['finetune.py']

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmNetwork',
        model_name='vit_small_patch14_dinov2.lvd142m',
        out_layers=('last',),  # The neck averages the patch tokens.
        frozen_stages=4,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/vit_small_patch14_dinov2.lvd142m'),
    ),
    head=dict(in_channels=384),
)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(
    optimizer=dict(lr=1e-3),
    # The new head learns at the full rate. That rate would ruin the pre-trained blocks.
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = dict(warmup=0.1)
