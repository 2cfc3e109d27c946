_base_ = ['_base_/networks/densenet121.py', '_base_/data/glaucoma.py', '_base_/training.py']

model = dict(head=dict(num_classes=2))
data_preprocessor = dict(num_classes=2)
