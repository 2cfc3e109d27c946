"""`focus gpu-check`: every CUDA path beside its result on the CPU, and then the speed."""
