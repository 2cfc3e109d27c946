"""LARS without a device sync for each tensor."""

from collections import defaultdict
from collections.abc import Callable

import torch
from mmpretrain.engine import LARS
from mmpretrain.registry import OPTIMIZERS

_SETTINGS = ('lr', 'weight_decay', 'momentum', 'dampening', 'eta', 'nesterov')


@OPTIMIZERS.register_module()
class FusedLARS(LARS):
    """MMPretrain's `LARS`, with the same arguments, updates and state, in a few kernels.

    Args:
        params: The parameters, or groups of them. A group with `lars_exclude` gets plain SGD.
        lr: The learning rate.
        momentum: The momentum factor.
        weight_decay: The L2 penalty.
        dampening: The dampening of the momentum.
        eta: The trust coefficient, which scales each tensor's rate.
        nesterov: Use Nesterov momentum.
        eps: Keeps the trust ratio's denominator above zero.

    Example:
        >>> optim_wrapper = dict(optimizer=dict(type='FusedLARS', lr=4.8, momentum=0.9))
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], torch.Tensor] | None = None) -> torch.Tensor | None:
        with torch.enable_grad():
            loss = closure() if closure else None
        # `paramwise_cfg` makes a group of each tensor, but few of them differ.
        alike: defaultdict[tuple, list[torch.Tensor]] = defaultdict(list)
        for group in self.param_groups:
            key = (group.get('lars_exclude', False), *(group[name] for name in _SETTINGS))
            alike[key] += [p for p in group['params'] if p.grad is not None]
        for key, params in alike.items():
            if params:
                self._update(params, *key)
        return loss

    def _update(
        self,
        params: list[torch.Tensor],
        excluded: bool,
        lr: float,
        decay: float,
        momentum: float,
        dampening: float,
        eta: float,
        nesterov: bool,
    ) -> None:
        grads = [p.grad for p in params if p.grad is not None]
        steps = list(torch._foreach_add(grads, params, alpha=decay))
        if excluded:
            torch._foreach_mul_(steps, lr)
        else:
            weight, grad = (torch.stack(torch._foreach_norm(each)) for each in (params, grads))
            trust = eta * weight / (grad + decay * weight + self.eps)
            rates = lr * torch.where((weight != 0) & (grad != 0), trust, 1.0)
            torch._foreach_mul_(steps, rates.unbind())
        if momentum:
            states = [self.state[p] for p in params]
            buffers, added = [], []
            for state, step in zip(states, steps, strict=True):
                if 'momentum_buffer' in state:
                    buffers.append(state['momentum_buffer'])
                    added.append(step)
                else:
                    state['momentum_buffer'] = step.clone()
            if buffers:
                torch._foreach_mul_(buffers, momentum)
                torch._foreach_add_(buffers, added, alpha=1 - dampening)
            buffers = [state['momentum_buffer'] for state in states]
            steps = (
                list(torch._foreach_add(steps, buffers, alpha=momentum)) if nesterov else buffers
            )
        torch._foreach_sub_(params, steps)
