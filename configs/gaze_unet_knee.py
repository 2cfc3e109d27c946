# The U-Net that validated best on OSIE. `focus gaze fit` is faster, and scored higher.
_base_ = ['gaze_resnet50_knee.py']

model = dict(loss='mse')
