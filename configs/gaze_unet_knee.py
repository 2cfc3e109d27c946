# The default gaze predictor: the best on validation of those in benchmarks/gaze_osie.py.
_base_ = ['gaze_resnet50_knee.py']

model = dict(loss='mse')
