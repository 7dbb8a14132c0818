# What nvcc compiles, relative to csrc/, and how. The tests' emulator builds from the same two lists.
set(cuda_sources backends/cuda.cu cuda/obstacles.cu cuda/curve_order.cu
  nearest/cuda.cu auction/cuda.cu mean_cost/cuda.cu)
# --fmad=false does for nvcc what -ffp-contract=off does in CMakeLists.txt.
set(cuda_flags --fmad=false --threads=0 -lineinfo -Wno-deprecated-gpu-targets)
