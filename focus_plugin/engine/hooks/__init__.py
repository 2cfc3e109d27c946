"""Hooks that a config can add, adjust or remove."""
