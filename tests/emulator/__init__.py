"""Runs the CUDA back end without a card: nvcc's host code, and an interpreter of its PTX. See docs/gpu.md."""

from .backend import H100, T4, emulated, is_active, on_the_cpu, run_emulated
from .build import why_unavailable

__all__ = ["H100", "T4", "emulated", "is_active", "on_the_cpu", "run_emulated", "why_unavailable"]
