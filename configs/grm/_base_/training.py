# Hu et al. 2022: 300 epochs, and the best validation epoch.
_base_ = ['../../_base_/runtime.py']

custom_hooks = [dict(type='GuidedRandomMaskHook')]

train_cfg = dict(by_epoch=True, max_epochs=300, val_interval=1)
val_cfg = dict()
test_cfg = dict()
val_evaluator = [dict(type='Accuracy', topk=(1,)), dict(type='DiagnosticMetric')]
test_evaluator = val_evaluator
# Not by accuracy, which on imbalanced data favours an epoch that neglects a rare class.
default_hooks = dict(checkpoint=dict(save_best='scores/selection', rule='greater'))
