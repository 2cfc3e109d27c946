"""Pooling features by a predicted gaze map."""
