_base_ = ['_base_/networks/vit.py', '_base_/data/pneumonia.py', '_base_/training.py']

model = dict(head=dict(num_classes=2))
data_preprocessor = dict(num_classes=2)
