"""Read point clouds, meshes and images from files."""

from flemme_pc.geometry.mesh import Mesh
from flemme_pc.io.images import read_image
from flemme_pc.io.points import read_mesh, read_points, sample_surface

__all__ = ["Mesh", "read_image", "read_mesh", "read_points", "sample_surface"]
