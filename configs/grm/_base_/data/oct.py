# Kermany et al. 2018: retinal OCT in CNV/, DME/, DRUSEN/ and NORMAL/.
_base_ = ['images.py']

# Names are CNV-1016042-1, with the patient in the middle.
# One release has a val/ of 32 images, too few to choose on. The paper holds out 1000 of 5000.
split = dict(patient_pattern=r'(?<=-)\d+(?=-)', val_share=0.2, min_val=100)
train_dataloader = dict(dataset=dict(data_root='data/oct', **split))
val_dataloader = dict(dataset=dict(data_root='data/oct', **split))
test_dataloader = dict(dataset=dict(data_root='data/oct', patient_pattern=split['patient_pattern']))
del split
