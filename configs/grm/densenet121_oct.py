_base_ = ['_base_/networks/densenet121.py', '_base_/data/oct.py', '_base_/training.py']

model = dict(head=dict(num_classes=4))
data_preprocessor = dict(num_classes=4)
