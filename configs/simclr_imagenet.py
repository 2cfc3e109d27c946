# SimCLR from ImageNet weights, on mild guided views. docs/results.md says how it was chosen.
# Offline, add `--cfg-options model.backbone.init_cfg.checkpoint=FILE`.
_base_ = ['simclr_focus.py']

model = dict(
    backbone=dict(init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k')),
    head=dict(temperature=0.2),
)
_base_.train_dataloader.dataset.pipeline[2].update(
    crop=dict(max_zoom=1.3), cutout=dict(size=(32, 64)), mask=None
)
train_dataloader = dict(batch_size=256)
train_cfg = dict(max_epochs=40)
optim_wrapper = dict(
    _delete_=True,
    type='AutoAmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
)
auto_scale_lr = dict(enable=False)  # AdamW's rate does not grow in proportion to the batch
