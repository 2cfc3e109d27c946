"""Seed loader workers anew each time they start.

MMEngine gives them the same seed, so without persistent workers every epoch replays the same
augmentations. It can go when its `worker_init_fn` uses `torch.initial_seed()`.
"""

import os
import random
import signal
import threading
import warnings
from typing import Any

import numpy as np
import torch


def seed_all(*key: int) -> None:
    """Seed Python, NumPy and torch from a key of any length."""
    python_seed, numpy_seed, torch_seed = np.random.SeedSequence(key).generate_state(3).tolist()
    random.seed(python_seed)
    np.random.seed(numpy_seed)
    torch.default_generator.manual_seed(torch_seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(torch_seed)


def _outlive_stop_signals() -> None:
    """Slurm signals every process of a job, and a dead worker would crash the last save."""
    if not hasattr(signal, 'sigwaitinfo'):
        return
    stops = {signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)

    def obey_the_parent_only() -> None:
        while signal.sigwaitinfo(stops).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=obey_the_parent_only, daemon=True).start()


def init_worker(
    worker_id: int, rank: int, disable_subprocess_warning: bool = False, **_: Any
) -> None:
    seed_all(torch.initial_seed(), rank)
    _outlive_stop_signals()
    if disable_subprocess_warning and worker_id != 0:
        warnings.simplefilter('ignore')


def apply(runners: Any) -> None:
    runners.runner.default_worker_init_fn = init_worker
