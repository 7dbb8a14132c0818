"""Metrics of one pair of point clouds."""
