"""Load MMEngine's checkpoints without running anything in them.

Their log history is more than `weights_only=True` admits, and some loaders (URLs, the onedl
fork) unpickle freely. The allow-list can go when MMEngine stores plain data. Safetensors files
and `hf://owner/model` names are accepted wherever a checkpoint is.
"""

from typing import Any

from ..checkpoints import HUB, data_only, read_checkpoint


def load_from_local(filename: str, map_location: Any) -> dict[str, Any]:
    """MMEngine logs a loader by this form of name."""
    return read_checkpoint(filename, map_location)


def apply(runners: Any) -> None:
    loader = runners.CheckpointLoader
    loader.register_scheme(['', HUB], load_from_local, force=True)
    stock = loader.load_checkpoint

    def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
        with data_only():
            return stock(*args, **kwargs)

    loader.load_checkpoint = staticmethod(load_checkpoint)
