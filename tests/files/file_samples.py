"""One small, valid file of every format and encoding, written by other libraries where there is one."""

import numpy as np
import pytest

laspy, plyfile, pypcd4, tifffile, trimesh, Image = map(
    pytest.importorskip, ("laspy", "plyfile", "pypcd4", "tifffile", "trimesh", "PIL.Image")
)

# Repeated, or the PCD writer would find nothing to compress.
CLOUD = np.repeat(np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32), 5, axis=0)
PICTURE = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
POLYGONS = [[0, 5, 10], [5, 10, 15, 20], [20, 25, 30, 35, 40]]


def records(points):
    return np.rec.fromarrays(
        [points[:, 2], np.arange(len(points), dtype="u1"), *points.T[:2]], names="z,i,x,y"
    )


def write_ply(path, points, polygons=(), element="face", **options):
    elements = [plyfile.PlyElement.describe(records(points), "vertex")]
    if polygons:
        faces = np.array([(np.array(p, "i4"), 7) for p in polygons], [("vertex_indices", "O"), ("red", "u1")])
        elements.append(plyfile.PlyElement.describe(faces, element))
    plyfile.PlyData(elements, **options).write(path)


def write_pcd(path, points, encoding):
    table = records(points)
    names = table.dtype.names
    cloud = pypcd4.PointCloud.from_points([table[n] for n in names], names, [table[n].dtype for n in names])
    cloud.save(path, encoding=pypcd4.Encoding(encoding))


def write_las(path, points, point_format=6, extra=None):
    las = laspy.create(point_format=point_format)
    if extra:
        las.add_extra_dim(laspy.ExtraBytesParams("extra", extra))
    las.change_scaling(scales=np.full(3, 0.001), offsets=points.min(axis=0).round())
    las.xyz = points
    las.write(path)


def _box(file_type):
    return lambda path: trimesh.creation.box().export(path, file_type=file_type)


def _table(header="", delimiter=" ", row="%g"):
    return lambda path: np.savetxt(path, CLOUD[::5], row, delimiter, header=header, comments="")


FILES = {
    "binary.ply": lambda path: write_ply(path, CLOUD),
    "text.ply": lambda path: write_ply(path, CLOUD, text=True),
    "triangles.ply": _box("ply"),
    "polygons.ply": lambda path: write_ply(path, CLOUD, POLYGONS, byte_order=">"),
    "text-polygons.ply": lambda path: write_ply(path, CLOUD, POLYGONS, text=True),
    "strips.ply": lambda path: write_ply(path, CLOUD, [[0, 5, 10, 15, -1, 20, 25, 30]], "tristrips"),
    "text.pcd": lambda path: write_pcd(path, CLOUD, "ascii"),
    "binary.pcd": lambda path: write_pcd(path, CLOUD, "binary"),
    "packed.pcd": lambda path: write_pcd(path, CLOUD, "binary_compressed"),
    "box.obj": _box("obj"),
    "polygons.obj": lambda path: path.write_text(
        "v 2 0 0\nv 2 1 0\nv 1 1 0\nv 1 2 0\nv 0 2 0\nv 0 0 0\nvt 0 0\nf 1/1 2/1 3/1 4 5 6\nf -1 -2 -3\n"
    ),
    "box.off": _box("off"),
    "binary.stl": _box("stl"),
    "text.stl": _box("stl_ascii"),
    "plain.xyz": _table(),
    "counted.pts": _table("10"),
    "named.csv": _table('Scan 1\n"label","X (m)","Y (m)","Z (m)"', row='"a, b",%g,%g,%g'),
    "commas.csv": lambda path: path.write_text("x;y;z\n0,5;1,25;3\n# remark\n-1;2,5;1e3\n"),
    "plain.npy": lambda path: np.save(path, CLOUD),
    "records.npy": lambda path: np.save(path, records(CLOUD)),
    "stored.npz": lambda path: np.savez(path, **dict(zip("xyz", CLOUD.T, strict=True))),
    "packed.npz": lambda path: np.savez_compressed(path, normals=-CLOUD, points=CLOUD),
    "new.las": lambda path: write_las(path, CLOUD),
    "old.las": lambda path: write_las(path, CLOUD, 3),
    "new.laz": lambda path: write_las(path, CLOUD),
    "old.laz": lambda path: write_las(path, CLOUD, 3),
    "sweep.bin": lambda path: np.pad(CLOUD, ((0, 0), (0, 1))).tofile(path),
    **dict.fromkeys(
        ("image.png", "image.jpg", "image.bmp"), lambda path: Image.fromarray(PICTURE).save(path)
    ),
    "image-palette.png": lambda path: Image.fromarray(PICTURE).quantize(4).save(path),
    "image.tif": lambda path: tifffile.imwrite(path, PICTURE, metadata=None),
    "image-volume.tif": lambda path: tifffile.imwrite(
        path, np.tile(PICTURE[..., 0], (5, 1, 1)), compression="zlib"
    ),
    "image-lzw.tif": lambda path: Image.fromarray(PICTURE).save(path, compression="tiff_lzw"),
    "image.npy": lambda path: np.save(path, PICTURE),
}
