"""Tracker exports, heat maps and the map folder. Nothing here imports MM or torch."""
