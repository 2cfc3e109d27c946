# The short recipe of simclr_imagenet_knee.py, for arms that differ in their views.
_base_ = ['_knee.py']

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
