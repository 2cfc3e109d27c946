_base_ = ['pretrain.py']

train_dataloader = dict(dataset=dict(data_root='data/knee'))
