"""Keeping a run's console short. The log file still gets everything."""

import logging

# The starts of MMEngine's messages that every run prints, and that nobody needs to act on.
_FOR_THE_FILE = (
    '\n' + '-' * 60 + '\nSystem environment',
    'Config:\n',
    'Hooks will be executed',
    'Distributed training is not used',
    'Exp name:',
    'Loads checkpoint by',
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    'paramwise_options',
    'The prefix is not set in metric class',
)
_FROZEN_WEIGHT = 'requires_grad=False'


def _is_for_the_console(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    return not (message.startswith(_FOR_THE_FILE) or message.endswith(_FROZEN_WEIGHT))


def keep_console_short(logger: logging.Logger) -> None:
    if any(isinstance(handler, logging.FileHandler) for handler in logger.handlers):
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(_is_for_the_console)
