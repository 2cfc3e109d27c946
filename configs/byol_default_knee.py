_base_ = ['_base_/methods/byol.py', '_base_/views/default.py']

# BYOL crops harder, always blurs its first view, and sometimes solarises its second.
rotate, crop, flip, jitter, blur = _base_.view
shared = [rotate, dict(crop, crop_ratio_range=(0.08, 1.0), interpolation='bicubic'), flip, jitter]
_base_.train_dataloader.dataset.pipeline[1].update(
    num_views=[1, 1],
    transforms=[
        [*shared, dict(blur, prob=1.0)],
        [*shared, dict(blur, prob=0.1), dict(type='Solarize', thr=128, prob=0.2)],
    ],
)
del rotate, crop, flip, jitter, blur, shared
