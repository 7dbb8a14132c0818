"""Chamfer and earth mover's distances for PyTorch, with Flemme's losses and metrics."""
