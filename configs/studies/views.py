_base_ = ['_knee.py']

description = 'BYOL with Default, Searched and Focus views, against no pre-training and ImageNet.'
protocols = ['probe', 'finetune']
arms = dict(
    scratch=dict(weights='random'),
    imagenet=dict(weights='imagenet'),
    default=dict(config='byol_default_knee'),
    searched=dict(config='byol_searched_knee'),
    focus=dict(config='byol_focus_knee'),
)
question = ('focus', 'default')
