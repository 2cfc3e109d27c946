"""Give each slurm job its own port: MMEngine gives them all 29500, so two on a node collide.

It can go when MMEngine derives the port from the job.
"""

import os
from typing import Any

from wrapt import wrap_function_wrapper

_FIRST, _COUNT = 15000, 15000  # below the ports that Linux hands out itself


def _init_dist(stock: Any, _: Any, args: tuple, kwargs: dict) -> None:
    if args[:1] == ('slurm',):
        job, step = (int(os.environ.get(f'SLURM_{name}_ID', 0)) for name in ('JOB', 'STEP'))
        os.environ.setdefault('MASTER_PORT', str(_FIRST + (job + 4999 * step) % _COUNT))
    stock(*args, **kwargs)


def apply(runners: Any) -> None:
    wrap_function_wrapper(runners.runner, 'init_dist', _init_dist)
