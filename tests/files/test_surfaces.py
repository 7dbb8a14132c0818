"""Sampling by area, and the built-in shapes."""

import numpy as np
import pytest
from scipy import stats

from flemme_pc import io, shapes

# An L of area 3, listed from a corner that cannot see all of it.
L_SHAPE = ["2 0 0", "2 1 0", "1 1 0", "1 2 0", "0 2 0", "0 0 0"]
L_FILES = {
    "l.obj": "".join(f"v {row}\n" for row in L_SHAPE) + "f -6/1 -5/1 -4/1 \\\n 4//2 5//2 6//2\n",
    "l.off": "OFF6 1 0\n" + "\n".join(L_SHAPE) + "\n6 0 1 2 3 4 5 0.5 0.5 0.5\n",
    "l.ply": "ply\nformat ascii 1.0\nelement face 1\nproperty list uchar float uv\n"
    "property list uchar int vertex_index\nelement vertex 6\n"
    + "".join(f"property int {axis}\n" for axis in "xyz")
    + "end_header\n2 0.5 0.5 6 0 1 2 3 4 5\n"
    + "\n".join(L_SHAPE),
}


@pytest.mark.parametrize("name", [*L_FILES, "binary.ply"])
def test_a_concave_polygon_is_sampled_uniformly_and_only_inside(name, tmp_path):
    (tmp_path / name).write_text(L_FILES.get(name, L_FILES["l.ply"]))
    if name == "binary.ply":
        data = pytest.importorskip("plyfile").PlyData.read(tmp_path / name)
        data.text = False
        data.write(tmp_path / name)
    points = io.sample_surface(tmp_path / name, 20_000)
    counts = np.histogram2d(*points.T[:2], bins=8, range=[(0, 2), (0, 2)])[0]
    assert counts.sum() == 20_000 and not counts[4:, 4:].any()
    assert stats.chisquare([*counts[:4].ravel(), *counts[4:, :4].ravel()]).pvalue > 1e-3


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj", "off"])
def test_faces_of_a_box_get_points_in_proportion_to_their_area(kind, tmp_path):
    path = tmp_path / f"box.{kind[:3]}"
    pytest.importorskip("trimesh").creation.box((2, 4, 8)).export(path, file_type=kind)
    assert io.read_points(path).shape == (8, 3)
    points = io.sample_surface(path, 14_000, seed=1)
    on_face = np.isclose(np.abs(points), (1, 2, 4), rtol=0, atol=1e-6)
    assert on_face.any(axis=1).all()
    np.testing.assert_allclose(on_face.sum(axis=0), (8000, 4000, 2000), atol=200)
    np.testing.assert_array_equal(points, io.sample_surface(path, 14_000, seed=1))
    assert not np.array_equal(points, io.sample_surface(path, 14_000, seed=2))


@pytest.mark.parametrize(
    ("faces", "n", "cause"),
    [
        ("", 5, "no face with an area"),
        ("f 1 2 2", 5, "no face with an area"),
        ("f 1 2 4", 5, "not among the 3 listed"),
        ("f 0 1 2", 5, "not among the 3 listed"),
        ("f 1 2", 5, "cut short"),
        ("f 1 2 3", 0, "n must be a positive integer, got 0"),
    ],
)
def test_what_cannot_be_sampled_raises(faces, n, cause, tmp_path):
    (tmp_path / "a.obj").write_text(f"v 0 0 0\nv 1 0 0\nv 0 1 0\n{faces}")
    with pytest.raises(ValueError, match=rf"a\.obj: .*{cause}"):
        io.sample_surface(tmp_path / "a.obj", n)


@pytest.mark.parametrize("family", shapes.FAMILIES)
def test_shapes_fill_the_unit_ball_and_vary(family):
    vertices = shapes.random_mesh(family, seed=1).vertices
    assert np.linalg.norm(vertices, axis=1).max() == pytest.approx(1)
    np.testing.assert_allclose(vertices.min(axis=0), -vertices.max(axis=0), atol=1e-6)
    assert not np.allclose(vertices, shapes.random_mesh(family, seed=2).vertices, atol=1e-3)


def test_a_seed_repeats_a_batch():
    np.testing.assert_array_equal(shapes.sample_shapes(7, 64, seed=3), shapes.sample_shapes(7, 64, seed=3))


def test_the_reference_sets_the_centre_and_the_scale():
    reference = np.array([[1e6, 0, 0], [1e6 + 1, 0, 0], [1e6 + 4, 0, 0]])
    assert shapes.to_unit_ball(np.array([[1e6 + 6, 1, 0]]), reference).tolist() == [[2, 0.5, 0]]
    with pytest.raises(ValueError, match="coincide"):
        shapes.to_unit_ball(reference[:1])
