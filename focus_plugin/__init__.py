"""Training on medical images with guidance on where the lesion is, for MMEngine and MMPretrain.

Importing this package registers its classes and repairs crashes in the upstream libraries. It
changes no run that works without it. `__init__.pyi` lists the public names. Each is loaded when it
is first used, so commands that need no torch do not wait for it.
"""

import lazy_loader

from . import compat, registration

__version__ = '0.2.0'
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

compat.install()
registration.install()
