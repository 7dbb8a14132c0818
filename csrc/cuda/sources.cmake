# What nvcc compiles, relative to csrc/, and how. The tests' emulator builds from the same two lists.
set(cuda_sources backends/cuda.cu cuda/obstacles.cu cuda/curve_order.cu
  nearest/cuda.cu auction/cuda.cu mean_cost/cuda.cu)
# Contraction would make one formula round differently from place to place, and ties with it.
set(cuda_flags --fmad=false --threads=0 -lineinfo -Wno-deprecated-gpu-targets)
