# finetune.py with Guided Random Mask.
_base_ = ['finetune.py']

custom_hooks = [dict(type='GuidedRandomMaskHook')]
