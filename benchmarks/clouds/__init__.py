"""The parts of benchmarks/distances.py."""
