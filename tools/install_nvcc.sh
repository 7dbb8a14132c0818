#!/usr/bin/env bash
# Puts NVIDIA's pip packages of nvcc and the CUDA runtime in a new folder, for use as CUDA_HOME.
set -euo pipefail
home=${1:?usage: install_nvcc.sh FOLDER}
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT

python3 -m pip install --quiet --target "$packages" "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*"
mv --no-target-directory "$packages/nvidia/cu13" "$home"
ln -s lib "$home/lib64" # where nvcc looks
