"""Files written by other programs, read with their true counts and checked against other readers."""

import os
from pathlib import Path

import numpy as np
import pytest

from flemme_pc import io

DATA = Path(os.environ.get("FLEMME_PC_DATA", ""))
pytestmark = pytest.mark.skipif("FLEMME_PC_DATA" not in os.environ, reason="FLEMME_PC_DATA is not set")

COUNTS = {
    "formats/ply": {
        "bunny_ascii_confidence.ply": 8171, "happly_double_le_faces_first.ply": 50,
        "happly_double_ascii_faces_first.ply": 50, "happly_double_be.ply": 50, "pcu_double_normals.ply": 5395,
        "meshlab_binary_colour_texcoord.ply": 502, "blender_ascii_normals_uv.ply": 1966, "crlf_ascii.ply": 4,
        "crlf_header_binary.ply": 6, "cloudcompare_obj_info.ply": 3, "pdal_float64_ascii.ply": 4,
        "cow_tristrips.ply": 2903,
    },
    "formats/pcd": {
        "lamppost_ascii.pcd": 1771, "template_ascii_padding_field.pcd": 1397, "bunny_old_header.pcd": 397,
        "milk_compressed_rgba.pcd": 12575, "samp24_utm_compressed.pcd": 7492, "mug_organised_nan.pcd": 209280,
        "rgb_ascii.pcd": 213, "rgb_binary.pcd": 213, "rgb_binary_compressed.pcd": 213, "autzen_utm.pcd": 1065,
    },
    "formats/xyz": {"agisoft_utm_rgb.xyz": 100, "cloudcompare_utm_rgba.xyz": 101, "diamond_normals.xyz": 6},
    "formats/pts": {"autzen.pts": 10, "test.pts": 19, "site_56_8.pts": 8},
    "formats/obj": {
        "spot_control_mesh.obj": 188, "fuze.obj": 502, "negative_indices.obj": 8, "vertex_colour.obj": 6,
    },
    "formats/off": {"comments.off": 8, "whitespace.off": 8, "diamond_color.off": 6},
    "formats/stl": {"teapot.stl": 480, "angle_block.STL": 398, "diamond_ascii.stl": 6, "multibody.stl": 20},
    "formats/las": {
        "simple.las": 1065, "simple.laz": 1065, "test1_4.las": 1000, "extrabytes.las": 1065,
        "mvk-thin.las": 6280, "epsg_4326.las": 5380,
    },
    "meshes": {
        "stanford-bunny.obj": 35947, "spot.obj": 2930, "cow.obj": 2903, "fandisk.obj": 6475,
        "teapot.obj": 3644, "rocker-arm.obj": 10044, "suzanne.obj": 507, "featuretype.STL": 2010,
    },
    "scans": {
        "room_scan1.pcd": 112586, "room_scan2.pcd": 112624,
        "lidar_source.ply": 69792, "lidar_target.ply": 69088,
    },
}  # fmt: skip
FILES = {f"{folder}/{name}": count for folder, files in COUNTS.items() for name, count in files.items()}


def named(*suffixes, but=()):
    return [name for name in FILES if name.lower().endswith(suffixes) and not name.endswith(but)]


@pytest.mark.parametrize("name", FILES)
def test_true_count(name):
    points = io.read_points(DATA / name)
    assert points.shape == (FILES[name], 3)
    assert np.isfinite(points).all() and points.flags.writeable and points.flags.c_contiguous


def test_a_count_that_contradicts_the_header_raises():
    with pytest.raises(ValueError, match=r"bunny_8\.pts: the header declares 8 points, but the file holds 9"):
        io.read_points(DATA / "formats/pts/bunny_8.pts")


@pytest.mark.parametrize("name", named(".ply"))
def test_ply_equals_plyfile(name):
    vertex = pytest.importorskip("plyfile").PlyData.read(DATA / name)["vertex"]
    expected = np.stack([vertex[axis] for axis in "xyz"], axis=-1)
    np.testing.assert_array_equal(io.read_points(DATA / name), expected)


@pytest.mark.parametrize("name", named(".pcd", but="old_header.pcd"))
def test_pcd_equals_pypcd4(name):
    cloud = pytest.importorskip("pypcd4").PointCloud.from_path(DATA / name)
    expected = cloud.numpy(cloud.fields[:3])
    np.testing.assert_array_equal(io.read_points(DATA / name), expected[np.isfinite(expected).all(axis=1)])


@pytest.mark.parametrize("name", named(".las", ".laz"))
def test_las_spans_the_box_in_its_header(name):
    header = pytest.importorskip("laspy").read(DATA / name).header
    points = io.read_points(DATA / name)
    np.testing.assert_allclose([points.min(0), points.max(0)], [header.mins, header.maxs], rtol=0, atol=0.011)


@pytest.mark.parametrize(
    "name", named(".stl", "cow.obj", "fuze.obj", "indices.obj", "confidence.ply", "comments.off")
)
def test_area_equals_trimesh(name):
    trimesh = pytest.importorskip("trimesh")
    ours = trimesh.Trimesh(*io.read_mesh(DATA / name), process=False)
    assert ours.area == pytest.approx(trimesh.load_mesh(DATA / name).area, rel=1e-6)


def test_triangle_strips_give_the_same_cow():
    assert len(io.read_mesh(DATA / "formats/ply/cow_tristrips.ply").triangles) == 5804


@pytest.mark.parametrize("name", named(".ply", ".pcd", ".off", ".stl", ".las", ".laz", ".pts"))
def test_a_file_cut_short_raises(name, tmp_path):
    data = (DATA / name).read_bytes().rstrip(b"\0")
    path = tmp_path / Path(name).name
    for share in (0.01, 0.3, 0.75):
        path.write_bytes(data[: int(share * len(data))])
        with pytest.raises(ValueError, match=path.name):
            io.read_points(path)
