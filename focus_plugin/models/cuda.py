"""Whether the GPUs of this machine work with the installed torch, and which torch would."""

import os
import subprocess
from typing import NamedTuple

import torch

from ..errors import FocusError


class _Build(NamedTuple):
    packages: str
    cuda: str
    oldest_driver: int
    capabilities: tuple[float, float]  # the lowest and the highest


# The best first. From PyTorch's support matrix and NVIDIA's table of minimum drivers.
_BUILDS = (
    _Build('torch==2.14.1 torchvision==0.29.1', 'cu130', 580, (7.5, 12.9)),
    _Build('torch==2.14.1 torchvision==0.29.1', 'cu126', 525, (5.0, 9.0)),
    _Build('torch==2.11.0 torchvision==0.26.0', 'cu128', 525, (7.5, 12.9)),
    _Build('torch==2.7.1 torchvision==0.22.1', 'cu118', 450, (5.0, 9.0)),
)
_ON_THE_CPU = 'To use the CPU, set CUDA_VISIBLE_DEVICES="".'


def _cards() -> list[tuple[int, float]]:
    """Each card's driver and compute capability, which torch cannot tell when it is the fault."""
    query = ['nvidia-smi', '--query-gpu=driver_version,compute_cap', '--format=csv,noheader']
    try:
        rows = subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL, timeout=30)
        cells = [row.split(',') for row in rows.splitlines()]
        return [(int(driver.partition('.')[0]), float(capability)) for driver, capability in cells]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def _fix() -> str:
    cards = _cards()
    for packages, cuda, oldest_driver, (lowest, highest) in _BUILDS if cards else ():
        if all(driver >= oldest_driver and lowest <= card <= highest for driver, card in cards):
            found = f'driver {cards[0][0]} and compute capability {cards[0][1]}'
            if torch.__version__ == f'{packages.split()[0].removeprefix("torch==")}+{cuda}':
                return f'This torch fits {found}, so the GPU itself may be at fault. {_ON_THE_CPU}'
            return (
                f'For {found}, run: pip install --force-reinstall {packages} --index-url '
                f'https://download.pytorch.org/whl/{cuda}\n{_ON_THE_CPU}'
            )
    return (
        'Install a torch whose CUDA version is no higher than the one that `nvidia-smi` shows, '
        f'and that supports the card. {_ON_THE_CPU}'
    )


def refuse_unusable_gpus() -> None:
    """With a driver that is too old, torch counts the GPUs and then quietly uses the CPU."""
    if (count := torch.cuda.device_count()) and not torch.cuda.is_available():
        raise FocusError(
            f'This machine has {count} GPU(s), but torch {torch.__version__}, which is built for '
            f'CUDA {torch.version.cuda}, cannot use their driver. {_fix()}'
        )


def working_gpus() -> list[str]:
    """The GPUs' names, after a computation on each."""
    refuse_unusable_gpus()
    if not torch.backends.cuda.is_built() and os.getenv('CUDA_VISIBLE_DEVICES') != '' and _cards():
        raise FocusError(f'torch {torch.__version__} is built for CPUs only. {_fix()}')
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    for index, name in enumerate(names):
        try:
            torch.ones(2, device=f'cuda:{index}').sum().item()
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise FocusError(f'torch cannot compute on {name} ({cause}). {_fix()}') from error
    return names
