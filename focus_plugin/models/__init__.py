"""The gaze predictor, class activation maps and stored models."""
