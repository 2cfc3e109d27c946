_base_ = ['simclr_imagenet.py']

train_dataloader = dict(dataset=dict(data_root='data/knee'))
_base_.train_dataloader.dataset.pipeline[1].update(gaze_root='data/knee_gaze')
_base_.train_dataloader.dataset.pipeline[2].update(keep_ratio=False, saturation=0.0, hue=0.0)
