"""Time `flemme_pc.io` beside Open3D and trimesh on large files that those libraries wrote.

python benchmarks/read_files.py [--points 1000000]
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import open3d
import trimesh

from flemme_pc import io, shapes


def write_files(folder: Path, points: np.ndarray, mesh: trimesh.Trimesh) -> None:
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    for name in ("binary.ply", "text.ply", "binary.pcd", "compressed.pcd", "text.pcd", "text.xyz"):
        options = {"write_ascii": "text" in name, "compressed": "compressed" in name}
        open3d.io.write_point_cloud(str(folder / f"cloud {name}"), cloud, **options)
    for kind in ("ply", "obj", "off", "stl"):
        mesh.export(folder / f"mesh.{kind}")
    mesh.export(folder / "mesh text.ply", encoding="ascii")
    mesh.export(folder / "mesh text.stl", file_type="stl_ascii")


def readers(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    """By library, a function that gives the cloud's points or the corners of the mesh's triangles."""

    def corners(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
        return np.asarray(vertices)[np.asarray(triangles)]

    if path.stem.startswith("mesh"):
        return {
            "flemme_pc": lambda: corners(*io.read_mesh(path)),
            "Open3D": lambda: corners((m := open3d.io.read_triangle_mesh(str(path))).vertices, m.triangles),
            "trimesh": lambda: trimesh.load_mesh(path, process=False).triangles,
        }
    return {
        "flemme_pc": lambda: io.read_points(path),
        "Open3D": lambda: np.asarray(open3d.io.read_point_cloud(str(path)).points),
        **({} if path.suffix == ".pcd" else {"trimesh": lambda: trimesh.load(path).vertices}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    points = shapes.random_mesh("chair").sample(parser.parse_args().points)
    mesh = trimesh.creation.icosphere(subdivisions=7)
    print(f"{len(points)} points, {len(mesh.faces)} triangles; the better of two runs")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), points, mesh)
        for path in sorted(Path(folder).iterdir()):
            times = []
            for library, read in readers(path).items():
                np.testing.assert_allclose(
                    read(), mesh.triangles if path.stem.startswith("mesh") else points, atol=1e-5
                )
                times.append(f"{library} {1e3 * min(timeit.repeat(read, number=1, repeat=2)):5.0f} ms")
            print(f"{path.name:22}", *times, sep="   ", flush=True)


if __name__ == "__main__":
    main()
