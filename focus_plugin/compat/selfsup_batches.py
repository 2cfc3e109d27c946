"""Let `SelfSupDataPreprocessor` take grey views, uncollated views and extra keys.

It can go when that class does.
"""

from typing import Any

import torch
from wrapt import wrap_function_wrapper


def _forward(stock: Any, preprocessor: Any, args: tuple, kwargs: dict) -> Any:
    data, *rest = args
    if not isinstance(data, dict) or 'inputs' not in data:
        return stock(*args, **kwargs)
    wants_colour = preprocessor._channel_conversion or (
        preprocessor._enable_normalize and len(preprocessor.mean) == 3
    )

    def as_batch(view: Any) -> Any:
        if isinstance(view, (list, tuple)):  # from pseudo_collate, the Runner's default
            view = torch.stack(list(view))
        if wants_colour and view.ndim == 4 and view.shape[1] == 1:
            return preprocessor.cast_data(view).expand(-1, 3, -1, -1)
        return view

    inputs = data['inputs']
    inputs = [as_batch(view) for view in inputs] if isinstance(inputs, list) else as_batch(inputs)
    return stock({'inputs': inputs, 'data_samples': data.get('data_samples')}, *rest, **kwargs)


def apply(preprocessors: Any) -> None:
    wrap_function_wrapper(preprocessors.SelfSupDataPreprocessor, 'forward', _forward)
