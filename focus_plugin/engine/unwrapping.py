"""The model inside a Runner."""

from typing import Any

from mmengine.model import is_model_wrapper


def model_of(runner: Any) -> Any:
    """The model itself, also under DDP."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model
