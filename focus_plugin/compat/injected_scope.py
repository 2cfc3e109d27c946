"""A `mmpretrain::` base adds `_scope_` to settings that the Runner passes on as arguments.

It can go when MMEngine drops that key from `collate_fn` and `visualizer` itself.
"""

from typing import Any


def _without_scope(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: value for key, value in settings.items() if key != '_scope_'}


def apply(runners: Any) -> None:
    runner = runners.Runner
    build_dataloader, build_visualizer = runner.build_dataloader, runner.build_visualizer

    def build_plain_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict) and 'collate_fn' in dataloader:
            dataloader = {**dataloader, 'collate_fn': _without_scope(dataloader['collate_fn'])}
        return build_dataloader(dataloader, *args, **kwargs)

    def build_plain_visualizer(self: Any, visualizer: Any = None) -> Any:
        return build_visualizer(self, _without_scope(visualizer))

    runner.build_dataloader = staticmethod(build_plain_dataloader)
    runner.build_visualizer = build_plain_visualizer
