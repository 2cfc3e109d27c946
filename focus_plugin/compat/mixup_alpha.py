"""Mixup and CutMix refuse `alpha=1` for not being a float. It can go with that assertion."""

from typing import Any


def apply(mixup: Any) -> None:
    stock = mixup.Mixup.__init__
    mixup.Mixup.__init__ = lambda self, alpha: stock(self, float(alpha))
