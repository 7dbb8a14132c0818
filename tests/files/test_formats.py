"""Each format, as another library or a few lines of text write it."""

import multiprocessing
import pickle
import sys

import numpy as np
import pytest
from file_samples import records, write_las, write_pcd, write_ply

from flemme_pc import io
from flemme_pc.io.folders import list_files

CLOUD = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
SURVEY = np.round(CLOUD * 10.0 + np.array([665187.0, 5648349.0, 241.0]), 3)


WRITERS = {
    "little.ply": write_ply,
    "big.PLY": lambda path, points: write_ply(path, points, byte_order=">"),
    "text.ply": lambda path, points: write_ply(path, points, text=True),
    "binary.pcd": lambda path, points: write_pcd(path, points, "binary"),
    "packed.pcd": lambda path, points: write_pcd(path, points, "binary_compressed"),
    "plain.npy": np.save,
    "normals.npy": lambda path, points: np.save(path, np.hstack([points, points])[None]),
    "records.npy": lambda path, points: np.save(path, records(points)),
    "named.npz": lambda path, points: np.savez_compressed(path, normals=-points, points=points),
    "axes.npz": lambda path, points: np.savez(path, **dict(zip("xyz", points.T, strict=True))),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("points", [CLOUD, SURVEY], ids=["float32", "float64"])
def test_values_and_precision_survive_and_placeholders_go(name, points, tmp_path):
    WRITERS[name](tmp_path / name, np.vstack([np.full((200, 3), np.nan, points.dtype), points]))
    np.testing.assert_array_equal(io.read_points(tmp_path / name), points, strict=True)


@pytest.mark.parametrize("name", ["survey.las", "survey.laz"])
def test_las_keeps_millimetres(name, tmp_path):
    write_las(tmp_path / name, SURVEY)
    np.testing.assert_allclose(io.read_points(tmp_path / name), SURVEY, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("name", "fields"), [("000001.bin", 4), ("sweep.pcd.bin", 5)])
def test_lidar_sweeps(name, fields, tmp_path):
    np.hstack([CLOUD, np.ones((50, fields - 3), np.float32)]).tofile(tmp_path / name)
    np.testing.assert_array_equal(io.read_points(tmp_path / name), CLOUD, strict=True)


XYZ = "property float x\nproperty float y\nproperty float z\n"
PLY = "ply\nformat ascii 1.0\nelement vertex {}\n" + XYZ + "end_header\n"
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {}\nDATA ascii\n"


@pytest.mark.parametrize(("name", "header"), [("a.ply", PLY), ("a.pcd", PCD)])
def test_text_under_a_float_header_keeps_the_digits_it_has(name, header, tmp_path):
    for points, style in [(SURVEY, "%.3f"), (CLOUD, "%.9g"), (CLOUD, "%s")]:
        np.savetxt(tmp_path / name, points, style, header=header.format(50).rstrip(), comments="")
        np.testing.assert_array_equal(io.read_points(tmp_path / name), points, strict=True)


@pytest.mark.parametrize("name", [*WRITERS, "a.las", "a.laz"])
def test_a_cut_anywhere_raises(name, tmp_path):
    path = tmp_path / name
    WRITERS.get(name, write_las)(path, np.repeat(SURVEY[:10], 5, axis=0))
    data = path.read_bytes()
    for size in range(0, len(data) - 40, 7):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=name):
            io.read_points(path)


@pytest.mark.parametrize("name", ["little.ply", "text.ply", "binary.pcd", "packed.pcd"])
def test_more_points_than_the_header_declares_raises(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path, np.repeat(CLOUD[:10], 5, axis=0))
    path.write_bytes(path.read_bytes().replace(b" 50\n", b" 40\n"))
    with pytest.raises(ValueError, match="header declares"):
        io.read_points(path)


REFUSED = [
    ("a.npy", lambda path: path.write_bytes(pickle.dumps(CLOUD)), "pickles are never loaded"),
    ("a.npy", lambda path: np.save(path, CLOUD.astype(object)), "Object arrays"),
    ("a.npy", lambda path: np.save(path, CLOUD.T), r"\(3, 50\) may hold a point in each column"),
    ("a.npy", lambda path: np.save(path, np.stack([CLOUD] * 2)), r"got \(2, 50, 3\)"),
    ("a.npy", lambda path: np.save(path, CLOUD[:0]), "no points"),
    ("a.npz", lambda path: np.savez(path, partial=CLOUD, full=CLOUD), "among partial, full"),
    ("a.npz", lambda path: np.savez(path, x=[1], y=[1, 2], z=[1]), "equally many"),
    ("a.bin", lambda path: CLOUD[:48].tofile(path), "reflectances are negative"),
    ("a.bin", lambda path: CLOUD.tofile(path), "600 bytes"),
    ("a.pcd", lambda path: path.write_text(PCD.format(0)), "no points"),
    ("a.pcd", lambda path: path.write_text(PCD.format(2) + "1 2 3\n4 5"), "'4 5'"),
    ("a.ply", lambda path: path.write_text(PLY.format(1).replace(" z", " w") + "1 2 3"), "got x, y, w"),
    ("a.obj", lambda path: path.write_text("v 1 2 3\nv 4 5"), "'4 5'"),
    ("a.obj", lambda path: path.touch(), "empty"),
    ("a.e57", lambda path: path.write_text("?"), "extension must be one of .ply"),
]


@pytest.mark.parametrize(("name", "write", "cause"), REFUSED)
def test_errors_name_the_file_and_the_cause(name, write, cause, tmp_path):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        io.read_points(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module"),
    [("packed.pcd", "lzf"), ("a.las", "laspy"), ("a.laz", "lazrs")],
)
def test_a_missing_library_names_the_extra(name, module, tmp_path, monkeypatch):
    WRITERS.get(name, write_las)(tmp_path / name, np.repeat(SURVEY, 5, axis=0))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"needs {module}: pip install 'flemme_pc\[files\]'"):
        io.read_points(tmp_path / name)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("name", ["little.ply", "text.ply"])
def test_a_ply_header_with_any_line_ends_and_accented_comments(name, line_end, tmp_path):
    path, points = tmp_path / name, CLOUD.copy()
    points[0, 2] = np.frombuffer(b"\n\n\n?", np.float32)[0]  # the first bytes of a binary body
    WRITERS[name](path, points)
    header, end, body = path.read_bytes().partition(b"end_header\n")
    header = header.replace(b"element", "comment Tür end_header\nelement".encode())
    path.write_bytes((header + end).replace(b"\n", line_end) + body)
    np.testing.assert_array_equal(io.read_points(path), points, strict=True)


@pytest.mark.parametrize("point_format", range(11))
def test_laz_of_every_point_format_and_several_chunks(point_format, tmp_path):
    points = np.tile(SURVEY, (1001, 1))
    write_las(tmp_path / "a.laz", points, point_format, extra="u2")
    np.testing.assert_allclose(io.read_points(tmp_path / "a.laz"), points, rtol=0, atol=1e-8)


@pytest.mark.parametrize("point_format", [3, 7])
def test_laz_with_chunks_of_unequal_size_as_in_copc(point_format, tmp_path):
    laspy, lazrs = pytest.importorskip("laspy"), pytest.importorskip("lazrs")
    write_las(path := tmp_path / "a.laz", SURVEY, point_format)
    las = laspy.read(path)
    fixed, varying = (lazrs.LazVlr.new_for_compression(point_format, 0, each) for each in (False, True))
    header = path.read_bytes()[: las.header.offset_to_point_data]
    with path.open("wb") as file:
        file.write(header.replace(fixed.record_data(), varying.record_data()))
        compressor = lazrs.LasZipCompressor(file, varying)
        compressor.compress_chunks([part.tobytes() for part in np.split(las.points.array, [1, 20])])
        compressor.done()
    np.testing.assert_allclose(io.read_points(path), SURVEY, rtol=0, atol=1e-8)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_laz_in_a_worker_forked_after_the_parent_read_one(tmp_path):
    write_las(tmp_path / "a.laz", np.tile(SURVEY, (1001, 1)))
    points = io.read_points(tmp_path / "a.laz")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(io.read_points, [tmp_path / "a.laz"]).get(20), points)


def test_an_stl_gives_each_vertex_once(tmp_path):
    corners = np.random.default_rng(0).choice(np.array([-1, -0.0, 0, 1], "f4"), (500, 3, 3))
    facets = np.zeros(500, [("normal", "f4", 3), ("corners", "f4", (3, 3)), ("attribute", "u2")])
    facets["corners"] = corners
    (tmp_path / "a.stl").write_bytes(bytes(80) + (500).to_bytes(4, "little") + facets.tobytes())
    vertices, triangles = io.read_mesh(tmp_path / "a.stl")
    assert len(vertices) == 27
    np.testing.assert_array_equal(vertices[triangles], corners)


def test_a_link_back_up_does_not_list_files_again(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.ply").touch()
    (tmp_path / "sub/up").symlink_to(tmp_path)
    assert list_files(tmp_path) == [tmp_path / "sub/a.ply"]
