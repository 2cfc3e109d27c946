_base_ = ['classifier.py']

model = dict(
    backbone=dict(
        type='TimmNetwork',
        model_name='densenet121',
        init_cfg=dict(checkpoint='hf://timm/densenet121.tv_in1k'),
    ),
    head=dict(in_channels=1024),
)
