_base_ = ['classifier.py']

model = dict(
    backbone=dict(
        type='TimmNetwork',
        model_name='vit_base_patch16_224',
        dynamic_img_size=True,
        init_cfg=dict(checkpoint='hf://timm/vit_base_patch16_224.augreg2_in21k_ft_in1k'),
    ),
    head=dict(in_channels=768),
)
# These weights were trained on inputs from -1 to 1.
data_preprocessor = dict(mean=[127.5] * 3, std=[127.5] * 3)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=1e-4))
param_scheduler = dict(type='WarmupCosineLR', warmup=20 / 300, by_epoch=False)
