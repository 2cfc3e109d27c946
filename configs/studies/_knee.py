# What the studies on the knee radiographs share.
data_root = 'data/knee'
patient_pattern = r'^\d+'  # 9001L.png and 9001R.png are one patient's knees
seeds = [0, 1, 2]
fractions = [0.01, 0.05, 0.1, 0.2, 1.0]
balanced = 0.01  # the paper's 1%: 11 images of each grade
