"""`Pretrained` finds the weights under the usual prefixes, and raises when they do not fit.

MMEngine loads nothing and carries on. It can go when that is an error upstream.
"""

from typing import Any

from torch import nn

from ..checkpoints import fitting_weights


def apply(weight_init: Any) -> None:
    def initialise(self: Any, module: nn.Module) -> None:
        from mmengine.runner import load_state_dict

        weights = fitting_weights(module, self.checkpoint, self.prefix)
        load_state_dict(module, weights, strict=False, logger='current')
        if hasattr(module, '_params_init_info'):
            weight_init.update_init_info(module, init_info=self._get_init_info())

    weight_init.PretrainedInit.__call__ = initialise
