"""Joining the processes of a distributed run, and acting together."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from unittest import mock

from mmengine.device import get_device
from mmengine.dist import broadcast_object_list, init_dist, is_main_process

from ..errors import FocusError

Result = TypeVar('Result')
_FIRST_PORT, _PORTS = 15000, 15000  # below the ports that Linux hands out itself


def join_processes(launcher: str, **settings: Any) -> None:
    """`init_dist`, also on CPUs, and with a port of its own for each slurm job."""
    if launcher == 'slurm':
        job, step = (int(os.environ.get(f'SLURM_{name}_ID', 0)) for name in ('JOB', 'STEP'))
        os.environ.setdefault('MASTER_PORT', str(_FIRST_PORT + (job + 4999 * step) % _PORTS))
        # MMEngine looks for rank 0 on the job's first node, which this step may not be using.
        if nodes := os.environ.get('SLURM_STEP_NODELIST'):
            os.environ['SLURM_NODELIST'] = nodes
    if get_device() != 'cpu':
        return init_dist(launcher, **settings)
    with mock.patch('torch.cuda.set_device'):
        return init_dist(launcher, **{**settings, 'backend': 'gloo'})


def on_first_rank(function: Callable[[], Result]) -> Result:
    """Call it on rank 0. Every rank gets its result, or its `FocusError`."""
    outcome: list[Any] = [None]
    if is_main_process():
        try:
            outcome[0] = function()
        except FocusError as error:
            outcome[0] = error
    broadcast_object_list(outcome)
    if isinstance(outcome[0], FocusError):
        raise outcome[0]
    return outcome[0]
