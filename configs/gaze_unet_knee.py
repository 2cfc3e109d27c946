# The default gaze predictor. benchmarks/gaze_osie.py compares the candidates.
_base_ = ['gaze_paper_knee.py']

model = dict(loss='kl_cc')
