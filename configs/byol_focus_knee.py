_base_ = ['_base_/methods/byol.py', '_base_/views/focus_knee.py']
