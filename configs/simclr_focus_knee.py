_base_ = ['_base_/methods/simclr.py', '_base_/views/focus_knee.py']
