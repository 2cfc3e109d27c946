"""A config that is formatted once.

MMEngine formats it three times before the first step and again for each checkpoint, which takes
up to a second each time.
"""

import copy

from mmengine.config import Config


class _FormattedOnce(Config):
    @property
    def pretty_text(self) -> str:
        settings = repr(self.to_dict())
        if vars(self).get('_formatted', (None,))[0] != settings:
            self.__dict__['_formatted'] = settings, super().pretty_text
        return vars(self)['_formatted'][1]


def own_copy(cfg: Config | dict) -> Config:
    cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
    if type(cfg) is Config:
        object.__setattr__(cfg, '__class__', _FormattedOnce)
    return cfg
