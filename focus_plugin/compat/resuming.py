from ..engine.work_dir import latest_checkpoint  # noqa: F401
