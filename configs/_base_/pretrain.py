# What every pre-training recipe shares. A file of views/ adds the pipeline.
_base_ = ['runtime.py']

data_preprocessor = dict(
    type='SelfSupDataPreprocessor',
    mean=[123.675, 116.28, 103.53],
    std=[58.395, 57.12, 57.375],
    to_rgb=True,
)
train_dataloader = dict(
    batch_size=64,  # the paper's 512 on 8 GPUs
    num_workers=8,
    drop_last=True,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='DefaultSampler', shuffle=True),
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        type='MedicalImageDataset', data_root='data/images', split='train', with_label=False
    ),
)
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=200)
# A save takes as long as a short epoch on a GPU. A stop signal saves at once.
default_hooks = dict(checkpoint=dict(interval=10), knn=dict(type='KnnHook', interval=10))
