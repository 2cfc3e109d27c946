# The gaze predictor with an ImageNet ResNet-50 as its encoder. Offline, name a local file:
#   --cfg-options model.backbone.init_cfg.checkpoint=FILE
_base_ = ['gaze_paper_knee.py']

model = dict(
    loss='kl_cc',
    backbone=dict(
        type='ResNet',
        depth=50,
        out_indices=(0, 1, 2, 3),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k'),
    ),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
