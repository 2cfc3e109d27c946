"""The error that users are meant to read."""

from collections.abc import Iterable


class FocusError(ValueError):
    """Bad input. The message names the file, the cause and the fix.

    The command line prints it without a traceback.
    """

    exit_status = 1


def format_list(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f' and {len(names) - limit} more' if len(names) > limit else ''
    return ', '.join(names[:limit]) + rest
