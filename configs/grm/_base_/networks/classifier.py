optim_wrapper = dict(type='AutoAmpOptimWrapper', optimizer=dict(type='Adadelta', lr=1.0))
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
model = dict(
    type='ImageClassifier',
    backbone=dict(init_cfg=dict(type='Pretrained')),
    head=dict(type='LinearClsHead', loss=dict(type='CrossEntropyLoss')),
)
