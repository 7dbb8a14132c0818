import numpy as np
import pytest

from flemme_pc import io

Image = pytest.importorskip("PIL.Image")
tifffile = pytest.importorskip("tifffile")

COLOUR = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
GREY = COLOUR[..., 0]
DEEP = GREY.astype(np.uint16) * 257
VOLUME = np.stack([DEEP] * 6)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".npy"])
@pytest.mark.parametrize(
    ("saved", "expected"),
    [(GREY, GREY[None]), (DEEP, DEEP[None]), (GREY > 9, GREY[None] > 9), (COLOUR, COLOUR.transpose(2, 0, 1))],
)
def test_channels_come_first_and_the_dtype_stays(saved, expected, suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    np.save(path, saved) if suffix == ".npy" else Image.fromarray(saved).save(path)
    np.testing.assert_array_equal(io.read_image(path), expected, strict=True)


def test_a_stack_is_a_volume_unless_an_axis_is_called_channels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tiff", VOLUME)
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tiff"), VOLUME[None])
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tiff", channel_dim=0), VOLUME)


def test_a_palette_gives_colours_or_labels(tmp_path):
    labels, palette = GREY % 3, np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0)], np.uint8)
    picture = Image.fromarray(labels)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.png", labels=True), labels[None])
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.png"), palette[labels].transpose(2, 0, 1))


def test_a_mask_saved_as_rgba_is_one_channel(tmp_path):
    Image.fromarray(GREY).convert("RGBA").save(tmp_path / "a.png")
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.png", labels=True), GREY[None])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_an_image_cut_short_raises(name, share, tmp_path):
    path = tmp_path / name
    Image.fromarray(COLOUR).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        io.read_image(path)


def test_a_volume_cut_between_pages_raises(tmp_path):
    first, *rest = map(Image.fromarray, VOLUME)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        end = file.pages[4].offset
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:end])
    with pytest.raises(ValueError, match=r"a\.tif: the file is cut short"):
        io.read_image(tmp_path / "a.tif")


def test_slices_appended_one_by_one_are_a_volume(tmp_path):
    for number in range(6):
        tifffile.imwrite(tmp_path / "a.tif", DEEP + number, append=True)
    expected = DEEP + np.arange(6, dtype=np.uint16)[None, :, None, None]
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tif"), expected, strict=True)


@pytest.mark.parametrize(
    ("saved", "expected"), [([COLOUR], COLOUR.transpose(2, 0, 1)), (VOLUME, VOLUME[None])]
)
def test_lzw_is_read(saved, expected, tmp_path):
    first, *rest = map(Image.fromarray, saved)
    first.save(tmp_path / "a.tif", compression="tiff_lzw", save_all=True, append_images=rest)
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tif"), expected, strict=True)
