"""Choosing the precision from the hardware."""

import torch
from mmengine.device import get_device


def has_amx() -> bool:
    return torch.cpu._is_amx_tile_supported()


def fastest_dtype() -> str:
    if torch.cuda.is_available():
        return 'bfloat16' if torch.cuda.is_bf16_supported(including_emulation=False) else 'float16'
    # Without these instructions bfloat16 is emulated, and slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or has_amx()
    return 'bfloat16' if native and get_device() == 'cpu' else 'float32'
