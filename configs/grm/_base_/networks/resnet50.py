_base_ = ['classifier.py']

model = dict(
    backbone=dict(type='ResNet', depth=50, init_cfg=dict(checkpoint='hf://timm/resnet50.tv_in1k')),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(in_channels=2048),
)
