# Train only a linear head on a pre-trained backbone: --backbone FILE
# `focus probe` answers the same question in seconds.
_base_ = ['finetune_knee.py']

model = dict(backbone=dict(frozen_stages=4))
optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.0))
