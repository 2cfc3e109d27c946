"""Keeping a decoder's warnings off the console."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# The filters belong to the process, so one thread could end another's silence.
_LOCK = threading.RLock()


@contextmanager
def without_warnings() -> Iterator[None]:
    with _LOCK, warnings.catch_warnings(action='ignore'):
        yield
