"""`ops.operators.define` serves inputs other than two clouds, and torch's private calls may be missing."""

from typing import NamedTuple

import pytest
import torch
from point_calls import small_batch
from point_oracles import assert_same, value_and_gradients
from torch import Tensor

from flemme_pc import chamfer_distance, ops
from flemme_pc.losses import DiceLoss


class Mesh(NamedTuple):
    vertices: Tensor
    faces: Tensor

    def check_values(self):
        if self.faces.max() >= self.vertices.shape[1]:
            raise ValueError("a face names no vertex")


class Options(NamedTuple):
    corner: int = 0


class Corners(NamedTuple):
    vertex: Tensor
    height: Tensor


def find_corners(mesh, options):
    vertex = mesh.faces[..., options.corner].clone()
    return Corners(vertex, mesh.vertices[..., 2].gather(1, vertex))


def allocate_corners(mesh, options):
    return Corners(mesh.faces.new_empty(mesh.faces.shape[:2]), mesh.vertices.new_empty(mesh.faces.shape[:2]))


corners = ops.operators.define(
    "test_corners(Tensor vertices, Tensor faces, int corner=0) -> (Tensor, Tensor)",
    (Mesh, Options, Corners),
    find_corners,
    allocate_corners,
)


@pytest.mark.parametrize("corner", [0, 2])
def test_an_operation_on_a_mesh_runs_eagerly_compiled_and_mapped(corner):
    def heights(vertices, faces):
        return corners(Mesh(vertices, faces), Options(corner)).height

    vertices, faces = torch.rand(2, 5, 3), torch.randint(5, (2, 4, 3))
    expected = find_corners(Mesh(vertices, faces), Options(corner)).height
    compiled = torch.compile(heights, fullgraph=True, backend="aot_eager")
    mapped = torch.vmap(heights, (0, None))(vertices[None], faces)[0]
    assert_same([heights(vertices, faces), compiled(vertices, faces), mapped], [expected] * 3)
    for function in (heights, compiled):
        with pytest.raises(ValueError, match="names no vertex"):
            function(vertices, faces + 5)


@pytest.mark.parametrize("loss", [chamfer_distance, DiceLoss()], ids=["chamfer", "dice"])
def test_losses_do_without_torchs_private_calls(loss, monkeypatch):
    x, y = (cloud.sigmoid() for cloud in small_batch("cpu"))
    expected = value_and_gradients(loss, x, y)
    monkeypatch.setattr(ops.modes, "_CAN_PROBE", False)
    monkeypatch.setattr(ops.modes, "torch", None)
    assert_same(value_and_gradients(loss, x, y), expected)
