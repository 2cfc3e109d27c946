"""The parts of `FastTrainingHook`."""
