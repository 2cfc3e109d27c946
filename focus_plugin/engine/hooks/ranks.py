"""Running on nodes that need not see the same files."""

import socket
from typing import Any

from mmengine.dataset import DefaultSampler
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook

from ...errors import FocusError


class RanksHook(Hook):
    """Refuses ranks that would train different runs, and gathers scores without a shared folder.

    `FocusRunner` adds it to every distributed run.
    """

    priority = 'HIGHEST'

    def before_train(self, runner: Any) -> None:
        _check_equal(
            runner.iter,
            'The nodes would start from different steps',
            'Only the first node saves. Put the work dir on a file system that all nodes share, or '
            'copy it from the first node to the others.',
        )
        loader = runner.train_dataloader
        # With a sampler of the user's own, each rank may be meant to hold other images.
        if isinstance(loader.sampler, DefaultSampler):
            _check_equal(
                len(loader.dataset),
                'The nodes have different numbers of training images',
                'Give each node a whole copy of the data.',
            )

    def before_val(self, runner: Any) -> None:
        _gather_over_the_network(runner.val_evaluator)

    def before_test(self, runner: Any) -> None:
        _gather_over_the_network(runner.test_evaluator)


def _check_equal(number: int, finding: str, fix: str) -> None:
    hosts = dict(all_gather_object((number, socket.gethostname())))
    if len(hosts) > 1:
        listed = ', '.join(f'{value} on {host}' for value, host in hosts.items())
        raise FocusError(f'{finding}: {listed}. {fix}')


def _gather_over_the_network(evaluator: Any) -> None:
    """MMEngine's default passes files through the current directory. 'gpu' works over gloo too."""
    for metric in getattr(evaluator, 'metrics', ()):
        if getattr(metric, 'collect_dir', None) is None:
            metric.collect_device = 'gpu'
