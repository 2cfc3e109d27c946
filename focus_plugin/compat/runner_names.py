"""Two runners made in one second would share a name, and so a MessageHub and a log.

It can go when MMEngine names runners uniquely.
"""

from collections import Counter
from typing import Any

from wrapt import wrap_function_wrapper

_made: Counter[str] = Counter()


def _setup_env(stock: Any, runner: Any, args: tuple, kwargs: dict) -> None:
    stock(*args, **kwargs)
    _made[runner._timestamp] += 1
    if (count := _made[runner._timestamp]) > 1:
        runner._timestamp += f'_{count}'


def apply(runners: Any) -> None:
    wrap_function_wrapper(runners.Runner, 'setup_env', _setup_env)
