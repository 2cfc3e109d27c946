"""From eye-tracker exports to a folder of recorded maps."""
