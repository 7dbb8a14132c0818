"""Read point clouds and meshes from files."""

from flemme_pc.io.mesh import Mesh
from flemme_pc.io.points import read_mesh, read_points, sample_surface

__all__ = ["Mesh", "read_mesh", "read_points", "sample_surface"]
