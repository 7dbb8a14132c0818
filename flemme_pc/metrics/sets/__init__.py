"""Distances between all the clouds of two sets, and the generation scores that are read from them."""
