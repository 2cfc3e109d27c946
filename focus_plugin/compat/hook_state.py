"""Save and resume the state of hooks: early stopping's, and any with `state_dict`.

It can go when MMEngine's checkpoints hold hook state.
"""

from typing import Any

from wrapt import wrap_function_wrapper


def _named_hooks(runner: Any) -> dict[str, Any]:
    hooks: dict[str, Any] = {}
    for hook in runner.hooks:
        name = type(hook).__name__
        while name in hooks:
            name += '+'
        hooks[name] = hook
    return {name: hook for name, hook in hooks.items() if hasattr(hook, 'state_dict')}


def _call_hook(stock: Any, runner: Any, args: tuple, kwargs: dict) -> None:
    stock(*args, **kwargs)
    if args == ('before_save_checkpoint',):
        states = {name: hook.state_dict() for name, hook in _named_hooks(runner).items()}
        kwargs['checkpoint']['hooks'] = states
    elif args == ('after_load_checkpoint',) and runner._resume:
        states = kwargs['checkpoint'].get('hooks', {})
        for name, hook in _named_hooks(runner).items():
            if name in states:
                hook.load_state_dict(states[name])


def _patience(hook: Any) -> dict[str, float]:
    return {'wait_count': hook.wait_count, 'best_score': float(hook.best_score)}


def _restore_patience(hook: Any, state: dict[str, float]) -> None:
    hook.wait_count, hook.best_score = state['wait_count'], state['best_score']


def apply(runners: Any) -> None:
    from mmengine.hooks import EarlyStoppingHook

    EarlyStoppingHook.state_dict = _patience
    EarlyStoppingHook.load_state_dict = _restore_patience
    wrap_function_wrapper(runners.Runner, 'call_hook', _call_hook)
