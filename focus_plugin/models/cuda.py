"""Whether the GPUs of this machine work with the installed torch."""

import torch

from ..errors import FocusError

_FIX = (
    'Install a torch whose CUDA version is no higher than the one that `nvidia-smi` shows, and '
    'that supports the card. To train on the CPU, set CUDA_VISIBLE_DEVICES to nothing.'
)


def refuse_unusable_gpus() -> None:
    """With a driver that is too old, torch counts the GPUs and then quietly uses the CPU."""
    if (count := torch.cuda.device_count()) and not torch.cuda.is_available():
        raise FocusError(
            f'This machine has {count} GPU(s), but torch {torch.__version__}, which is built for '
            f'CUDA {torch.version.cuda}, cannot use their driver. {_FIX}'
        )


def working_gpus() -> list[str]:
    """The GPUs' names, after a computation on each."""
    refuse_unusable_gpus()
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    for index, name in enumerate(names):
        try:
            torch.ones(2, device=f'cuda:{index}').sum().item()
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise FocusError(f'torch cannot compute on {name} ({cause}). {_FIX}') from error
    return names
