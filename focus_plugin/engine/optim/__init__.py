"""Optimizers, their wrapper and the learning-rate schedule."""
