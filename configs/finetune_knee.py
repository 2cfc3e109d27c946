# Grade knees, starting from a pre-trained backbone:
#   --cfg-options model.backbone.init_cfg.checkpoint=FILE
_base_ = ['_base_/runtime.py']

model = dict(
    type='ImageClassifier',
    backbone=dict(type='ResNet', depth=50, init_cfg=dict(type='Pretrained', checkpoint='')),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(
        type='LinearClsHead', num_classes=5, in_channels=2048, loss=dict(type='CrossEntropyLoss')
    ),
)
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)

load = dict(type='LoadMedicalImage', channels=1, max_side=448)
train_pipeline = [
    load,
    dict(
        type='Rotate',
        magnitude_range=(0, 15),
        magnitude_std='inf',
        prob=1.0,
        pad_val=0,
        interpolation='bilinear',
    ),
    dict(
        type='RandomResizedCrop',
        scale=224,
        crop_ratio_range=(0.6, 1.0),
        aspect_ratio_range=(0.9, 1.1),
    ),
    dict(type='RandomFlip', prob=0.5),
    dict(type='ColorJitter', brightness=0.3, contrast=0.3),
    dict(type='PackInputs'),
]
test_pipeline = [
    load,
    dict(type='Resize', scale=(224, 224), interpolation='area'),
    dict(type='PackInputs'),
]

loader = dict(
    batch_size=128, num_workers=8, persistent_workers=True, collate_fn=dict(type='default_collate')
)
dataset = dict(type='MedicalImageDataset', data_root='data/knee')
train_dataloader = dict(
    **loader,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(**dataset, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    **loader,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(**dataset, split='val', pipeline=test_pipeline),
)
test_dataloader = dict(
    val_dataloader, dataset=dict(**dataset, split='test', pipeline=test_pipeline)
)
del load, loader, dataset

val_evaluator = [dict(type='Accuracy'), dict(type='OrdinalMetric')]
test_evaluator = val_evaluator
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=100, val_interval=1)
val_cfg = dict()
test_cfg = dict()

optim_wrapper = dict(
    type='AutoAmpOptimWrapper', optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05)
)
auto_scale_lr = dict(enable=True, base_batch_size=128)
param_scheduler = dict(type='WarmupCosineLR', warmup=0.05, by_epoch=False)
default_hooks = dict(checkpoint=dict(interval=10, save_best='accuracy/top1', rule='greater'))
