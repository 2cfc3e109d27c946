"""Augmentation that knows where the lesion is, for MMEngine and MMPretrain.

Importing this package registers its classes with MMPretrain and repairs the
upstream stack. Both take effect as the upstream modules load, so the import
itself is instant and commands that need no torch do not pay for it.
"""

from . import compat, registration

__version__ = '0.1.0'

compat.install()
registration.install()
