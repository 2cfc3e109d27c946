_base_ = ['_base_/methods/mocov2.py', '_base_/views/focus.py']
