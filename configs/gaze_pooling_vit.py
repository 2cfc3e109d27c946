# Fine-tune DINOv2 with GazePooling. `--gaze-root` names maps of any number of the training
# images, or one template. The network ends at block 8, which transfers better than the last.
_base_ = ['finetune_vit.py']

model = dict(
    backbone=dict(out_layers=('middle',)),
    neck=dict(_delete_=True, type='GazePooling', in_channels=[384]),
    head=dict(in_channels=768),  # The weighted mean, and the plain one.
)
custom_hooks = [dict(type='GazePoolingHook')]

train_pipeline = [
    _base_.train_pipeline[0],
    dict(type='LoadGazeMap', gaze_root='data/maps', allow_missing=True),
    *_base_.train_pipeline[1:-1],
    dict(type='PackInputsWithGaze'),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
