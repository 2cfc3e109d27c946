_base_ = ['classifier.py']

model = dict(
    backbone=dict(
        type='TimmNetwork',
        model_name='inception_v3',
        init_cfg=dict(checkpoint='hf://timm/inception_v3.tv_in1k'),
    ),
    head=dict(in_channels=2048),
)
# These weights were trained on inputs from -1 to 1.
data_preprocessor = dict(mean=[127.5] * 3, std=[127.5] * 3)
