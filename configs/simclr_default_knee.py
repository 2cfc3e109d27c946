_base_ = ['_base_/methods/simclr.py', '_base_/views/default.py']

# SimCLR crops and jitters harder.
steps = _base_.train_dataloader.dataset.pipeline[1].transforms[0]
steps[1].update(crop_ratio_range=(0.08, 1.0))
steps[3].transforms[0].update(brightness=0.8, contrast=0.8)
del steps
