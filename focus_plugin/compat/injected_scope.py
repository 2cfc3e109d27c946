"""A `mmpretrain::` base adds `_scope_` to `collate_fn`, which then gets it as an argument."""

from typing import Any


def apply(runners: Any) -> None:
    upstream = runners.Runner.build_dataloader

    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict) and isinstance(dataloader.get('collate_fn'), dict):
            collate = {k: v for k, v in dataloader['collate_fn'].items() if k != '_scope_'}
            dataloader = {**dataloader, 'collate_fn': collate}
        return upstream(dataloader, *args, **kwargs)

    runners.Runner.build_dataloader = staticmethod(build_dataloader)
