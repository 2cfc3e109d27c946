"""Metrics, probes and intervals."""
