# The paper's gaze predictor: a U-Net from scratch, Adam, 30 epochs, the last epoch's weights.
# The width, the pixel-wise loss, the learning rate and the flip are ours.
_base_ = ['_base_/runtime.py']

model = dict(type='GazePredictor', width=32, loss='mse')

load = [
    dict(type='LoadMedicalImage', channels='auto', max_side=448),
    dict(type='LoadGazeMap', gaze_root='data/knee_gaze'),
]
pack = dict(type='PackGazeInputs', size=224)
train_pipeline = [*load, dict(type='RandomFlip', prob=0.5), pack]
test_pipeline = [*load, pack]

loader = dict(
    batch_size=16, num_workers=4, persistent_workers=True, collate_fn=dict(type='default_collate')
)
dataset = dict(type='GazeMapDataset', data_root='data/knee', gaze_root='data/knee_gaze')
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
del load, pack, loader, dataset

val_evaluator = test_evaluator = dict(type='SaliencyMetric')
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=30, val_interval=5)
val_cfg = dict()
test_cfg = dict()

optim_wrapper = dict(type='AutoAmpOptimWrapper', optimizer=dict(type='Adam', lr=1e-3))
param_scheduler = dict(type='WarmupCosineLR', warmup=0.05, by_epoch=False)
default_hooks = dict(checkpoint=dict(interval=5), gaze_score=dict(type='GazeScoreHook'))
