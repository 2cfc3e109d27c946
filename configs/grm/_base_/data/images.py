load = [
    dict(type='LoadMedicalImage', channels='auto', max_side=448),
    dict(type='Resize', scale=(224, 224), interpolation='area'),
]
train_pipeline = [
    *load,
    # Uniform from -15 to 15 degrees.
    dict(
        type='Rotate',
        magnitude_range=(0, 15),
        magnitude_level=10,
        magnitude_std='inf',
        interpolation='bilinear',
        pad_val=0,
        prob=1.0,
    ),
    # The cutout baseline, off until `Cutout.prob=1`. Its grey is near GRM's mean colour.
    dict(type='Cutout', shape=56, pad_val=115, prob=0.0),
    dict(type='PackInputs'),
]
test_pipeline = [*load, dict(type='PackInputs')]

loader = dict(
    batch_size=32,
    num_workers=4,
    persistent_workers=True,
    collate_fn=dict(type='default_collate'),
)
in_order = dict(type='DefaultSampler', shuffle=False)
train_dataloader = dict(
    **loader,
    drop_last=True,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='PatientSplitDataset', split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    **loader,
    sampler=in_order,
    dataset=dict(type='PatientSplitDataset', split='val', pipeline=test_pipeline),
)
test_dataloader = dict(
    **loader,
    sampler=in_order,
    dataset=dict(type='MedicalImageDataset', split='test', pipeline=test_pipeline),
)
del load, loader, in_order, train_pipeline, test_pipeline
