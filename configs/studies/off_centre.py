# Make the data with `focus off-centre ... --out data/knee_off_centre`.
_base_ = ['_knee.py']

description = (
    'A constructed test, not clinical data: each knee lies off-centre on a larger canvas of bone '
    'patches, with its map moved along. SimCLR from ImageNet weights.'
)
data_root = 'data/knee_off_centre/images'
gaze_root = 'data/knee_off_centre/maps'
weights = 'imagenet'
options = {
    'train_cfg.max_epochs': 40,
    'train_dataloader.batch_size': 256,
    'model.head.temperature': 0.2,
    'optim_wrapper': dict(
        _delete_=True,
        type='AutoAmpOptimWrapper',
        optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    ),
    'auto_scale_lr.enable': False,
}
arms = dict(
    imagenet=dict(),
    default=dict(config='simclr_default_knee'),
    searched=dict(config='simclr_searched_knee'),
    **{
        control: dict(config='simclr_focus_knee', options={'LoadGazeMap.control': control})
        for control in ('centre', 'shuffled')
    },
    focus=dict(config='simclr_focus_knee'),
)
