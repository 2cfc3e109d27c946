# The paper's recipe for sweeps.
_base_ = ['_knee.py']

fractions = [1.0]
options = {
    'train_cfg.max_epochs': 100,
    'train_dataloader.batch_size': 128,
    'optim_wrapper.optimizer.lr': 0.2,
    'optim_wrapper.optimizer.weight_decay': 1.5e-6,
    'auto_scale_lr.enable': False,
    'param_scheduler.warmup': 0.1,
}
