"""The reading station: a local page that records a reader's marks or gaze, and grades."""
