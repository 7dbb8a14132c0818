"""Losses of images, volumes and per-point labels."""
