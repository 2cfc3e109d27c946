"""`AmpOptimWrapper` refuses a CPU, where its autocast works (in bfloat16, with no scaling).

It can go when that assertion does.
"""

from typing import Any


def apply(amp_wrapper: Any) -> None:
    amp_wrapper.is_cuda_available = lambda: True  # read by the assertion alone
