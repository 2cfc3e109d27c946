"""The one rule for outputs: a command replaces only what it wrote itself, unedited."""

from .claims import Output, claim_file, claim_folder
from .locks import InUse, file_lock, locked

__all__ = ['InUse', 'Output', 'claim_file', 'claim_folder', 'file_lock', 'locked']
