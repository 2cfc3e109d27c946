# Fundus photographs in two class folders.
_base_ = ['images.py']

# Without val/, name the patients by a pattern or a table. The paper holds out 744 of 5976.
split = dict(patient_pattern=None, val_share=0.125)
train_dataloader = dict(dataset=dict(data_root='data/glaucoma', **split))
val_dataloader = dict(dataset=dict(data_root='data/glaucoma', **split))
test_dataloader = dict(dataset=dict(data_root='data/glaucoma'))
del split
