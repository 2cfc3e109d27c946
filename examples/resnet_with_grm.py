# MMPretrain's own ResNet-18 config, with Guided Random Mask, on two classes of your images:
#   focus train examples/resnet_with_grm.py --data-root DIR
_base_ = ['mmpretrain::resnet/resnet18_8xb32_in1k.py']
custom_imports = dict(imports=['focus_plugin'])
custom_hooks = [dict(type='GuidedRandomMaskHook')]

# The rest only points it at your data.
model = dict(head=dict(num_classes=2))
data_preprocessor = dict(num_classes=2)
_base_.train_dataloader.dataset.pipeline[0] = dict(type='LoadMedicalImage')
_base_.val_dataloader.dataset.pipeline[0] = dict(type='LoadMedicalImage')
train_dataloader = dict(dataset=dict(type='MedicalImageDataset', data_root='data/mine'))
val_dataloader = dict(dataset=dict(type='MedicalImageDataset', data_root='data/mine'))
_base_.test_dataloader.dataset.pipeline[0] = dict(type='LoadMedicalImage')
test_dataloader = dict(
    dataset=dict(type='MedicalImageDataset', data_root='data/mine', split='test')
)
