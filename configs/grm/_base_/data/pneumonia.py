# Kermany et al. 2018: chest X-rays in NORMAL/ and PNEUMONIA/.
_base_ = ['images.py']

# Names are person12_virus_3, NORMAL2-IM-0012-0001 or BACTERIA-12-0001, by the release. Each
# prefix has its own numbering: person1_bacteria and person1_virus are two patients.
# One release has a val/ of 16 images, too few to choose on. The paper holds out 600 of 5232.
split = dict(
    patient_pattern=r'person\d+(?:_[a-z]+)?|(?:NORMAL2-)?[A-Z]+-\d+', val_share=0.115, min_val=100
)
train_dataloader = dict(dataset=dict(data_root='data/pneumonia', **split))
val_dataloader = dict(dataset=dict(data_root='data/pneumonia', **split))
test_dataloader = dict(
    dataset=dict(data_root='data/pneumonia', patient_pattern=split['patient_pattern'])
)
del split
