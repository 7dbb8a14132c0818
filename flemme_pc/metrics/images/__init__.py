"""Metrics of images, masks and label maps."""
