#!/usr/bin/env bash
# Puts the CUDA toolkit that wheels are built with in a new folder, for use as CUDA_HOME. Needs micromamba.
#
# Code from 12.9 runs on every driver that torch's CUDA 12 builds do, whereas 13 needs driver 580 and drops
# the V100. It comes from conda-forge, since NVIDIA's pip packages for CUDA 12 hold no nvcc.
set -euo pipefail
home=$(realpath --canonicalize-missing "${1:?usage: install_nvcc.sh FOLDER}")

# Unlike cuda-nvcc, these packages bring no host compiler, so the system's is used.
micromamba create --yes --quiet --prefix "$home" --override-channels --channel conda-forge \
  cuda-version=12.9 cuda-nvcc-impl cuda-cudart-static
