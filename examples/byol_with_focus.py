# MMPretrain's own BYOL config, with Focus views on your images:
#   focus train examples/byol_with_focus.py --data-root DIR --gaze-root DIR_OR_FILE
_base_ = ['mmpretrain::byol/byol_resnet50_16xb256-coslr-200e_in1k.py']
custom_imports = dict(imports=['focus_plugin'])
runner_type = 'FocusRunner'  # optional: checks, safe stops and exact resuming

train_dataloader = dict(
    drop_last=True,
    dataset=dict(
        _delete_=True,
        type='MedicalImageDataset',
        data_root='data/knee',
        with_label=False,
        pipeline=[
            dict(type='LoadMedicalImage'),
            dict(type='LoadGazeMap', gaze_root='data/knee_gaze'),
            dict(type='FocusViews'),
            dict(type='PackInputs'),
        ],
    ),
)
