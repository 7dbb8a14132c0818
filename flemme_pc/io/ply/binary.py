"""The body of a binary PLY file. Lists make rows differ in length, so each property is located first."""

import struct
from mmap import mmap
from typing import NamedTuple

import numpy as np

from flemme_pc.io.contents import by_size
from flemme_pc.io.errors import check_only_padding, check_room
from flemme_pc.io.ply.header import Element, Header

# The struct module's code for each of PLY's types, under its old and its new name.
_CODES = {
    **dict(
        zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True)
    ),
    **dict(zip(("int8", "uint8", "int16", "uint16", "int32", "uint32"), "bBhHiI", strict=True)),
    **dict(zip(("int64", "uint64", "float32", "float64"), "qQfd", strict=True)),
}


class _Field(NamedTuple):
    value: np.dtype
    size: struct.Struct | None  # of the number that precedes a list

    @property
    def prefix(self) -> int:
        return self.size.size if self.size else 0


class _Place(NamedTuple):
    """Where a property's values start in each row, and how many there are."""

    starts: slice | np.ndarray
    sizes: int | np.ndarray
    dtype: np.dtype


class BinaryBody:
    def __init__(self, data: mmap, header: Header) -> None:
        self.data, self.byte_order = data, header.byte_order
        self.places: dict[str, list[_Place]] = {}
        end = header.size
        for element in header.elements.values():
            if element.rows and element.properties:
                self.places[element.name], end = self._locate(element, end)
        check_only_padding(data[end:])

    def points(self, vertex: Element, axes: list[int]) -> np.ndarray:
        if not vertex.rows:
            return np.empty((0, 3))
        places = [self.places["vertex"][axis] for axis in axes]
        return np.stack([self._values(place.starts, place.dtype)[:, 0] for place in places], axis=-1)

    def lists(self, element: Element, position: int) -> list[np.ndarray]:
        starts, sizes, dtype = self.places[element.name][position]
        if dtype.kind == "f":
            raise ValueError(f"vertex indices must be integers, got {dtype.name}")
        if isinstance(starts, slice) or isinstance(sizes, int):
            return [self._values(starts, dtype, int(sizes))]
        return [self._values(starts[rows], dtype, size) for size, rows in by_size(sizes)]

    def _values(self, starts: slice | np.ndarray, dtype: np.dtype, size: int = 1) -> np.ndarray:
        """The `size` values at each of these byte offsets."""
        shape = (len(self.data) - size * dtype.itemsize + 1, size)
        return np.ndarray(shape, dtype, self.data, strides=(1, dtype.itemsize))[starts]

    def _fields(self, element: Element) -> list[_Field]:
        fields = []
        for name, kind, size_type in element.properties:
            if kind not in _CODES or (size_type and _CODES.get(size_type, "f") in "fd"):
                raise ValueError(
                    f"the property {name} has the unknown type {f'{size_type} {kind}'.strip()!r}"
                )
            # Read as unsigned, a negative size runs past the end of the file.
            size = struct.Struct(self.byte_order + _CODES[size_type].upper()) if size_type else None
            fields.append(_Field(np.dtype(self.byte_order + _CODES[kind]), size))
        return fields

    def _locate(self, element: Element, start: int) -> tuple[list[_Place], int]:
        """The place of each property, and where the element ends."""
        fields = self._fields(element)
        shortest_row = sum(field.prefix or field.value.itemsize for field in fields)
        check_room((len(self.data) - start) // shortest_row, element.rows, f"rows of {element.name}")
        return self._locate_equal_rows(fields, element, start) or self._locate_each_row(
            fields, element, start
        )

    def _locate_equal_rows(
        self, fields: list[_Field], element: Element, start: int
    ) -> tuple[list[_Place], int] | None:
        """Without a loop over the rows, if all their lists are as long as those of the first."""
        first_row, first_end = self._locate_each_row(fields, element._replace(rows=1), start)
        step = first_end - start
        span = (element.rows - 1) * step + 1
        if start + element.rows * step > len(self.data):
            return None
        places = []
        for field, (starts, sizes, dtype) in zip(fields, first_row, strict=True):
            first, size = int(np.min(starts)), int(np.min(sizes))  # type: ignore[arg-type]
            if field.size:
                at = first - field.prefix
                if (self._values(slice(at, at + span, step), np.dtype(field.size.format)) != size).any():
                    return None
            places.append(_Place(slice(first, first + span, step), size, dtype))
        return places, start + element.rows * step

    def _locate_each_row(
        self, fields: list[_Field], element: Element, start: int
    ) -> tuple[list[_Place], int]:
        data, at, offsets = self.data, start, [start]
        steps = [
            (field.size and field.size.unpack_from, field.prefix, field.value.itemsize) for field in fields
        ]
        try:
            for _ in range(element.rows):
                for read_size, prefix, width in steps:
                    at += prefix + width * read_size(data, at)[0] if read_size else width
                    offsets.append(at)
        except (struct.error, OverflowError):
            at = len(data) + 1
        if at > len(data):
            raise ValueError(f"the file is cut short: it ends before the last row of {element.name}")
        bounds, count = np.array(offsets), len(fields)
        places = []
        for i, field in enumerate(fields):
            starts = bounds[i:-1:count] + field.prefix
            places.append(
                _Place(starts, (bounds[i + 1 :: count] - starts) // field.value.itemsize, field.value)
            )
        return places, at
