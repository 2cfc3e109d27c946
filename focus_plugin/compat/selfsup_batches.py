"""`SelfSupDataPreprocessor` crashes on grey views, on uncollated views and on extra keys."""

from typing import Any

import torch
from wrapt import wrap_function_wrapper


def _forward(upstream: Any, preprocessor: Any, args: tuple, kwargs: dict) -> Any:
    if not args or not isinstance(data := args[0], dict) or 'inputs' not in data:
        return upstream(*args, **kwargs)

    def as_batch(view: Any) -> Any:
        if isinstance(view, (list, tuple)):  # from pseudo_collate, the Runner's default
            view = torch.stack(list(view))
        if preprocessor._channel_conversion and view.ndim == 4 and view.shape[1] == 1:
            return preprocessor.cast_data(view).expand(-1, 3, -1, -1)
        return view

    inputs = data['inputs']
    inputs = [as_batch(view) for view in inputs] if isinstance(inputs, list) else as_batch(inputs)
    if len(data) != 2:
        data = {'inputs': None, 'data_samples': data.get('data_samples')}
    return upstream({**data, 'inputs': inputs}, *args[1:], **kwargs)


def apply(preprocessors: Any) -> None:
    wrap_function_wrapper(preprocessors.SelfSupDataPreprocessor, 'forward', _forward)
