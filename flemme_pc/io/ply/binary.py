"""The body of a binary PLY file. Lists make rows differ in length, so each property is located first."""

import struct
from mmap import mmap
from typing import NamedTuple

import numpy as np

from flemme_pc.io.contents import by_size
from flemme_pc.io.errors import check_only_padding, check_room
from flemme_pc.io.ply.header import Element, Header, Property

# The struct module's code for each of PLY's types, by its old and its new name.
_NAMES = {
    "b": "char int8",
    "B": "uchar uint8",
    "h": "short int16",
    "H": "ushort uint16",
    "i": "int int32",
    "I": "uint uint32",
    "q": "int64",
    "Q": "uint64",
    "f": "float float32",
    "d": "double float64",
}
_CODES = {name: code for code, names in _NAMES.items() for name in names.split()}


class _Field(NamedTuple):
    value: np.dtype
    size: struct.Struct | None = None  # of the number that precedes a list
    prefix: int = 0  # the bytes of that number


class _Place(NamedTuple):
    """Where a property's values start in each row, and how many there are."""

    starts: slice | np.ndarray
    sizes: np.ndarray  # only the first row's, if the starts are a slice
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
        if isinstance(starts, slice):
            return [self._values(starts, dtype, int(sizes[0]))]
        return [self._values(starts[rows], dtype, size) for size, rows in by_size(sizes)]

    def _values(self, starts: slice | np.ndarray, dtype: np.dtype, size: int = 1) -> np.ndarray:
        """The `size` values at each of these byte offsets."""
        shape = (len(self.data) - size * dtype.itemsize + 1, size)
        return np.ndarray(shape, dtype, self.data, strides=(1, dtype.itemsize))[starts]

    def _field(self, each: Property) -> _Field:
        if each.type not in _CODES or (each.size_type and _CODES.get(each.size_type, "f") in "fd"):
            raise ValueError(f"the property {each.name} has an unknown type: {each.size_type} {each.type}")
        value = np.dtype(self.byte_order + _CODES[each.type])
        if not each.size_type:
            return _Field(value)
        # Read as unsigned, a negative size runs past the end of the file.
        size = struct.Struct(self.byte_order + _CODES[each.size_type].upper())
        return _Field(value, size, size.size)

    def _locate(self, element: Element, start: int) -> tuple[list[_Place], int]:
        """The place of each property, and where the element ends."""
        fields = list(map(self._field, element.properties))
        shortest_row = sum(field.prefix or field.value.itemsize for field in fields)
        check_room((len(self.data) - start) // shortest_row, element.rows, f"rows of {element.name}")
        # Most often every row is laid out like the first, which spares a loop over them.
        first_row, first_end = self._walk(fields, 1, start)
        step = first_end - start
        end = start + element.rows * step
        if end > len(self.data):
            return self._walk(fields, element.rows, start)

        def in_every_row(offset: int) -> slice:
            return slice(offset, offset + end - first_end + 1, step)

        places = []
        for field, (offset, size, dtype) in zip(fields, first_row, strict=True):
            assert isinstance(offset, np.ndarray)
            if field.size:
                sizes = self._values(in_every_row(offset[0] - field.prefix), np.dtype(field.size.format))
                if (sizes != size[0].item()).any():
                    return self._walk(fields, element.rows, start)
            places.append(_Place(in_every_row(offset[0]), size, dtype))
        return places, end

    def _walk(self, fields: list[_Field], rows: int, start: int) -> tuple[list[_Place], int]:
        data, at, offsets = self.data, start, [start]
        steps = [(size and size.unpack_from, prefix, value.itemsize) for value, size, prefix in fields]
        try:
            for _ in range(rows):
                for read_size, prefix, width in steps:
                    at += prefix + width * read_size(data, at)[0] if read_size else width
                    offsets.append(at)
        except (struct.error, OverflowError):
            at = len(data) + 1
        if at > len(data):
            raise ValueError("the file is cut short: it ends inside the rows that its header declares")
        bounds, places = np.array(offsets), []
        for i, (value, _size, prefix) in enumerate(fields):
            starts, ends = bounds[i : -1 : len(fields)] + prefix, bounds[i + 1 :: len(fields)]
            places.append(_Place(starts, (ends - starts) // value.itemsize, value))
        return places, at
