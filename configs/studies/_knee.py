# What the studies on the knee radiographs share.
data_root = 'data/knee'
# 9001L.png and 9001R.png are one patient's knees. A table or a DICOM header comes first.
default_patient_pattern = r'^\d+'
seeds = [0, 1, 2]
fractions = [0.01, 0.05, 0.1, 0.2, 1.0]
balanced = 0.01  # the paper's 1%: 11 images of each grade
