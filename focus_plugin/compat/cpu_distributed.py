"""Distributed training on CPUs: gloo, no device ids and plain BatchNorm.

It can go when MMEngine's launchers stop assuming CUDA.
"""

from typing import Any
from unittest import mock

from mmengine.device import get_device
from wrapt import wrap_function_wrapper


def _init_dist(stock: Any, _: Any, args: tuple, kwargs: dict) -> None:
    if get_device() != 'cpu':
        return stock(*args, **kwargs)
    with mock.patch('torch.cuda.set_device'):
        return stock(*args, **{**kwargs, 'backend': 'gloo'})


def _wrap_model(stock: Any, runner: Any, args: tuple, kwargs: dict) -> Any:
    from mmengine.model import is_model_wrapper, revert_sync_batchnorm

    if not runner.distributed or get_device() != 'cpu' or kwargs or is_model_wrapper(args[1]):
        return stock(*args, **kwargs)
    wrapper = args[0] or {
        'broadcast_buffers': False,
        'find_unused_parameters': runner.cfg.get('find_unused_parameters', False),
    }
    runner.cfg.pop('sync_bn', None)
    return stock({**wrapper, 'device_ids': None}, revert_sync_batchnorm(args[1]))


def apply(runners: Any) -> None:
    wrap_function_wrapper(runners.runner, 'init_dist', _init_dist)
    wrap_function_wrapper(runners.Runner, 'wrap_model', _wrap_model)
