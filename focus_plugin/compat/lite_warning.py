"""With mmcv-lite, every run is told to install full mmcv, for an operator that nothing here uses.

Following that advice breaks the environment. It can go when mmcv warns only on use.
"""

import warnings
from typing import Any


def apply(mmcv: Any) -> None:
    warnings.filterwarnings('ignore', 'Fail to import ``MultiScaleDeformableAttention``')
