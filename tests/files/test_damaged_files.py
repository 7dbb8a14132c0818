"""Damaged files and false headers are refused at once and in little memory; large honest files are read."""

import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from file_samples import FILES, Image, tifffile, write_las

from flemme_pc import io

BILLION = 10**9
capped = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")


def assert_no_fault(folder, *mutants):
    command = [sys.executable, Path(__file__).with_name("damage.py"), folder, *mutants]
    environment = {**os.environ, "RAYON_NUM_THREADS": "2"}  # each thread's stack and arena count to the cap
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    expected = [f"{path.name} done" for path in sorted(folder.iterdir())]
    assert result.stdout.splitlines() == expected, result.stderr[-2000:]


@capped
def test_mutated_files_give_a_result_or_a_clear_error(tmp_path):
    for name, write in FILES.items():
        write(tmp_path / name)
    assert_no_fault(tmp_path, os.environ.get("FLEMME_PC_MUTANTS", "120"))


def replaced(old, new):
    def change(data):
        assert old in data
        return data.replace(old, new)

    return change


def patched(layout, *changes):
    """Each change is an offset, or a function that finds it, and the value to put there."""

    def change(data):
        data = bytearray(data)
        for at, value in changes:
            struct.pack_into(layout, data, at(data) if callable(at) else at, value)
        return data

    return change


def word(data, at):
    return int.from_bytes(data[at : at + 4], "little")


def laz_chunk_size(data):
    return data.index(b"laszip encoded") + 64


def tiff_tag(code):
    return lambda data: data.index(struct.pack("<HHI", code, 4, 1)) + 8


def png_of_a_billion_pixels(data):
    chunk = b"IHDR" + struct.pack(">II", 32_000, 32_000) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def pcd_of_many_points(data):
    """The most that the 32-bit size of the unpacked data can agree with."""
    data = replaced(b" 50\n", b" 300000000\n")(data)
    return patched("<I", (data.index(b"compressed\n") + 15, 300_000_000 * 13))(data)


MORE_POINTS = replaced(b" 50\n", b" 1000000000\n")
LONGER_ARRAY = replaced(b"(50, 3), }        ", b"(1000000000, 3), }")
FALSE_HEADERS = [
    *((name, MORE_POINTS) for name in FILES if name.endswith((".ply", ".pcd")) and name != "triangles.ply"),
    ("triangles.ply", replaced(b"face 12", b"face 1000000000")),
    ("polygons.ply", replaced(b"face 3", b"face 1000000000")),
    ("text-polygons.ply", replaced(b"\n3 0 5", b"\n1000000000 0 5")),
    ("packed.pcd", pcd_of_many_points),
    ("text.pcd", replaced(b"COUNT 1 1", b"COUNT 1 1000000000")),
    ("box.off", replaced(b"8 12", b"1000000000 12")),
    ("box.off", replaced(b"\n3 1 3 0", b"\n1000000000 1 3 0")),
    ("binary.stl", patched("<I", (80, BILLION))),
    ("counted.pts", replaced(b"10\n", b"1000000000\n")),
    ("plain.npy", LONGER_ARRAY),
    ("plain.npy", patched("<I", (6, 0xFFFF0002))),
    *((name, patched("<I", (107, BILLION))) for name in ("old.las", "old.laz")),
    *((name, patched("<I", (247, BILLION))) for name in ("new.las", "new.laz")),
    ("old.las", patched("<I", (96, BILLION))),  # where the points start
    ("old.las", patched("<I", (100, BILLION))),  # variable-length records
    ("old.laz", patched("<I", (107, BILLION), (laz_chunk_size, BILLION))),
    ("new.laz", patched("<I", (247, BILLION), (laz_chunk_size, BILLION))),
    ("new.laz", patched("<I", (lambda data: word(data, word(data, 96)) + 4, BILLION))),  # chunks
    ("new.laz", patched("<I", (lambda data: word(data, 96) + 8 + 30 + 4, BILLION))),  # a layer's bytes
    ("image.png", png_of_a_billion_pixels),
    ("image.bmp", patched("<I", (18, 32_000), (22, 32_000))),
    ("image.jpg", patched(">I", (lambda data: data.index(b"\xff\xc0") + 5, 32_000 * 0x10001))),
    ("image.tif", patched("<I", (tiff_tag(256), 32_000), (tiff_tag(257), 32_000))),
    ("image-volume.tif", patched("<I", (tiff_tag(256), BILLION))),
    ("image.npy", replaced(b"(9, 12, 3), }       ", b"(32000, 32000, 3), }")),
]


@capped
def test_a_header_that_claims_a_billion_is_refused(tmp_path):
    for number, (name, change) in enumerate(FALSE_HEADERS):
        path = tmp_path / name.replace(".", f"-{number}.")
        FILES[name](path)
        path.write_bytes(change(path.read_bytes()))
    FILES["plain.npy"](plain := tmp_path / "plain.npy")
    plain.write_bytes(LONGER_ARRAY(plain.read_bytes()))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        for claimed in (None, 128 + 12 * BILLION):
            with zipfile.ZipFile(tmp_path / f"{method}-{claimed}.npz", "w", method) as archive:
                archive.write(plain, "points.npy")
                archive.filelist[0].file_size = claimed or archive.filelist[0].file_size
    assert_no_fault(tmp_path)


@capped
def test_long_runs_of_one_character_are_refused_in_linear_time(tmp_path):
    for suffix in ("csv", "off", "obj", "ply", "pcd", "stl"):
        for number, run in enumerate([" ", "\n", ",", "(", "1", '"', "#", "x,", "v "]):
            (tmp_path / f"{number}.{suffix}").write_text(run * (90_000 // len(run)) + "?")
    (tmp_path / "wide.csv").write_text('"' + "1" * 200_000)
    assert_no_fault(tmp_path)


def test_files_that_compress_very_well_are_honest(tmp_path):
    points, mask = np.zeros((200_000, 3), np.float32), np.zeros((3000, 3000), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", points)
    write_las(tmp_path / "a.laz", points)
    write_las(tmp_path / "b.laz", points, 0)
    for name in ("a.npz", "a.laz", "b.laz"):
        assert io.read_points(tmp_path / name).shape == points.shape
    picture = Image.fromarray(mask)
    picture.save(tmp_path / "a.png", optimize=True)
    picture.convert("1").save(tmp_path / "b.png", optimize=True)
    picture.save(tmp_path / "a.jpg", optimize=True, progressive=True)
    tifffile.imwrite(tmp_path / "a.tif", mask, compression="zlib", rowsperstrip=3000)
    for name in ("a.png", "b.png", "a.jpg", "a.tif"):
        assert io.read_image(tmp_path / name).shape == (1, 3000, 3000)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_an_image_over_pillows_limit_is_read_in_the_ways_that_the_error_names(name, tmp_path, monkeypatch):
    mask = np.zeros((50, 50), np.uint8)
    Image.fromarray(mask).save(tmp_path / name)
    Image.fromarray(mask).save(tmp_path / "lzw.tif", compression="tiff_lzw")
    tifffile.imwrite(tmp_path / "deflate.tif", mask, compression="zlib")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(
        ValueError, match=rf"{name}: .* limit of 2,000 pixels.* TIFF .*MAX_IMAGE_PIXELS = None"
    ):
        io.read_image(tmp_path / name)
    for tiff in ("deflate.tif", "lzw.tif"):
        assert io.read_image(tmp_path / tiff).shape == (1, 50, 50)
    Image.MAX_IMAGE_PIXELS = None
    assert io.read_image(tmp_path / name).shape == (1, 50, 50)


def test_a_false_header_is_refused_without_pillows_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    pictures = [(name, change) for name, change in FALSE_HEADERS if name.endswith((".png", ".jpg", ".bmp"))]
    assert len(pictures) == 3
    for name, change in pictures:
        FILES[name](path := tmp_path / name)
        path.write_bytes(change(path.read_bytes()))
        with pytest.raises(ValueError, match="1024000000 pixels, but the file has room for at most"):
            io.read_image(path)
