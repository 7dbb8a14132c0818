"""Faces of any size and shape, in every format that has them."""

import numpy as np
import pytest
from file_samples import plyfile
from scipy import ndimage
from scipy.spatial.transform import Rotation

from flemme_pc import io
from flemme_pc.geometry.polygons import MOST_CONCAVE_CORNERS, triangulate


def area(vertices, triangles):
    a, b, c = vertices[triangles].swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def shoelace(outline):
    x, y = outline.T[:2]
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def star(corners, rng):
    angle = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
    return rng.uniform(0.1, 1, (corners, 1)) * np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1)


def outline_of_cells(rng):
    """The edge of a random blob of grid cells, which has many corners in line. None if it touches itself."""
    labels, _ = ndimage.label(np.pad(rng.random((7, 7)) < 0.62, 1))
    cells = ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
    squares = [[(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)] for i, j in np.argwhere(cells).tolist()]
    sides = {(square[k - 1], square[k]) for square in squares for k in range(4)}
    border = [(a, b) for a, b in sorted(sides) if (b, a) not in sides]
    following, outline = dict(border), [border[rng.integers(len(border))][0]]
    while len(outline) < len(border):
        outline.append(following[outline[-1]])
    return np.pad(np.array(outline, float), ((0, 0), (0, 1))) if len(following) == len(border) else None


@pytest.mark.parametrize("corners", [4, 5, 9, 60])
def test_triangles_cover_concave_polygons_in_any_plane_exactly_once(corners):
    rng = np.random.default_rng(corners)
    outlines = [star(corners, rng)[:: rng.choice([1, -1])] for _ in range(200)]
    vertices = np.concatenate([Rotation.from_rotvec(rng.normal(size=3)).apply(each) for each in outlines])
    triangles = triangulate(vertices, [np.arange(len(vertices)).reshape(-1, corners)])
    assert area(vertices, triangles) == pytest.approx(sum(map(shoelace, outlines)), rel=1e-12)


def test_corners_in_line_and_a_keyhole():
    rng = np.random.default_rng(0)
    frame = [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]
    outlines = [np.roll(np.pad(np.array(frame, float), ((0, 0), (0, 1))), k, axis=0) for k in range(10)]
    outlines += [each for _ in range(100) if (each := outline_of_cells(rng)) is not None]
    for outline in outlines:
        for vertices in (outline, Rotation.from_rotvec(rng.normal(size=3)).apply(outline).round(6)):
            triangles = triangulate(vertices, [np.arange(len(outline))[None]])
            assert area(vertices, triangles) == pytest.approx(shoelace(outline), abs=1e-3)


def test_only_concave_faces_have_a_limit():
    corners = MOST_CONCAVE_CORNERS + 1
    outline, face = star(corners, np.random.default_rng(0)), [np.arange(corners)[None]]
    with pytest.raises(ValueError, match=f"a concave face has {corners} corners"):
        triangulate(outline, face)
    assert len(triangulate(outline / np.linalg.norm(outline, axis=1)[:, None], face)) == corners - 2


@pytest.mark.parametrize("sizes", [[3], [4], [3, 4, 7], [4, 3]], ids=str)
@pytest.mark.parametrize("form", ["<.ply", ">.ply", "text.ply", ".obj", "relative.obj", ".off"])
def test_faces_of_equal_and_of_mixed_sizes(form, sizes, tmp_path):
    rng = np.random.default_rng(0)
    outlines = [star(size, rng) for size in sizes * 5]
    vertices, path = np.concatenate(outlines), tmp_path / f"mesh{form[form.index('.') :]}"
    faces = np.split(np.arange(len(vertices), dtype="i4"), np.cumsum(sizes * 5)[:-1])

    def lines(rows, start=""):
        return "".join(f"{start}{' '.join(map(str, row))}\n" for row in rows)

    if form == ".off":
        counted = [[len(face), *face, 0.5] for face in faces]
        path.write_text(f"OFF\n{len(vertices)} {len(faces)} 0\n" + lines(vertices) + lines(counted))
    elif form == ".obj":
        path.write_text(lines(vertices, "v ") + "# from C:\\\n" + lines([face + 1 for face in faces], "f "))
    elif form == "relative.obj":
        path.write_text("".join(lines(o, "v ") + lines([range(-len(o), 0)], "f ") for o in outlines))
    else:
        rows = [(rng.random(len(face) * 2), 7, face, 0.5) for face in faces]
        table = np.array(rows, [("uv", "O"), ("red", "u1"), ("vertex_indices", "O"), ("quality", "f8")])
        elements = [
            plyfile.PlyElement.describe(table, "face", {"uv": "u2"}, {"uv": "f4"}),
            plyfile.PlyElement.describe(np.rec.fromarrays(vertices.T, names="x,y,z"), "vertex"),
        ]
        plyfile.PlyData(elements, form == "text.ply", form[0] if form[0] in "<>" else "=").write(path)
    mesh = io.read_mesh(path)
    np.testing.assert_array_equal(mesh.vertices, vertices)
    assert area(*mesh) == pytest.approx(sum(map(shoelace, outlines)), rel=1e-12)


@pytest.mark.parametrize("index", ["1.7", "nan", "1e30"])
@pytest.mark.parametrize(
    "name, text",
    [
        ("mesh.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 {} 2\n"),
        ("mesh.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 2 {} 3\n"),
    ],
)
def test_an_index_must_be_a_whole_number(name, text, index, tmp_path):
    (tmp_path / name).write_text(text.format(index))
    with pytest.raises(ValueError, match=f"whole numbers in the row .*{index}"):
        io.read_mesh(tmp_path / name)
