# Grade knees as the FocusContrast paper does, from a pre-trained backbone: --backbone FILE
_base_ = ['finetune.py']

model = dict(backbone=dict(init_cfg=dict(checkpoint='')), head=dict(num_classes=5))

load, _, rotate, crop, flip, _, pack = _base_.train_pipeline
crop = dict(crop, aspect_ratio_range=(0.9, 1.1))
jitter = dict(type='ColorJitter', brightness=0.3, contrast=0.3)
train_pipeline = [load, rotate, crop, flip, jitter, pack]
test_pipeline = [load, *_base_.test_pipeline[2:]]
del load, _, rotate, crop, flip, jitter, pack

train_dataloader = dict(
    batch_size=128, dataset=dict(data_root='data/knee', pipeline=train_pipeline)
)
val_dataloader = dict(batch_size=128, dataset=dict(data_root='data/knee', pipeline=test_pipeline))
test_dataloader = val_dataloader

val_evaluator = [dict(type='Accuracy'), dict(type='OrdinalMetric'), dict(type='DiagnosticMetric')]
test_evaluator = val_evaluator
train_cfg = dict(max_epochs=100)
auto_scale_lr = dict(enable=True, base_batch_size=128)
