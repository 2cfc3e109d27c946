"""Hooks, optimizers and launching."""
