"""Meshes, polygons and normalising, in NumPy."""
