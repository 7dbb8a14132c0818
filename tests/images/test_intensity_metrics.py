"""MSE, PSNR and SSIM against scikit-image."""

import math

import numpy as np
import pytest
import torch
from image_samples import field
from pytest import approx
from skimage import metrics as skimage

from flemme_pc.metrics import MSE, PSNR, SSIM, score_all

PEAKS = {"bool": 1, "uint8": 255, "uint16": 65535, "float16": 1, "float32": 1, "float64": 1}


def images(shape, dtype="float64"):
    y = (0.5 + 0.2 * field(shape, 1, 0)).clip(0, 1)
    x = (y + 0.1 * field(shape, 0, 1)).clip(0, 1)
    return [image > 0.5 if dtype == "bool" else (image * PEAKS[dtype]).astype(dtype) for image in (x, y)]


@pytest.mark.parametrize("shape", [(64, 64), (3, 40, 50), (2, 300, 310)])
@pytest.mark.parametrize("dtype", PEAKS)
def test_values_agree_with_scikit_image(dtype, shape):
    x, y = images(shape, dtype)
    exact, peak = (x.astype(float), y.astype(float)), PEAKS[dtype]
    expected = {
        "MSE": skimage.mean_squared_error(*exact),
        "PSNR": skimage.peak_signal_noise_ratio(*exact, data_range=peak),
        "SSIM": skimage.structural_similarity(
            *exact, data_range=peak, channel_axis=0 if x.ndim > 2 else None
        ),
    }
    metrics = {"MSE": MSE(), "PSNR": PSNR(), "SSIM": SSIM()}
    tolerance = 1e-12 if dtype == "float64" else 1e-6
    assert {name: metric(x, y) for name, metric in metrics.items()} == approx(expected, rel=tolerance)
    assert score_all(metrics, x, y) == approx(expected, rel=tolerance)


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((11, 11), None), ((20, 30, 3), -1), ((90, 40, 41), None), ((2, 11, 12, 13), 0), ((500, 301), None)],
)
def test_ssim_windows_and_channel_axes(shape, axis, gaussian):
    x, y = images(shape)
    options = {"gaussian_weights": gaussian, "use_sample_covariance": not gaussian}
    expected = skimage.structural_similarity(x, y, data_range=1, channel_axis=axis, **options)
    assert SSIM(channel_dim=axis, gaussian=gaussian)(x, y) == approx(expected, rel=1e-12)


def test_integers_never_wrap():
    black, grey = np.zeros((1, 1), np.uint8), np.full((1, 1), 20, np.uint8)
    assert MSE()(black, grey) == MSE()(grey, black) == 400
    assert PSNR()(black, grey) == PSNR()(grey, black) == approx(22.11, abs=0.005)
    assert MSE()(np.int32([-(2**31)]), np.int32([2**31 - 1])) == approx((2**32 - 1) ** 2)
    x, y = images((64, 64), "uint8")
    assert MSE()(x, y) == ((x.astype(int) - y) ** 2).mean()


@pytest.mark.parametrize("scale", [2.0**-80, 2.0**80])
def test_float32_of_any_scale(scale):
    x, y = images((20, 20), "float32")
    scaled = x * np.float32(scale), y * np.float32(scale)
    assert PSNR(scale)(*scaled) == approx(PSNR()(x, y))
    assert SSIM(scale)(*scaled) == approx(SSIM()(x, y))


def test_ssim_keeps_its_digits_under_an_offset():
    x, y = (image + 1000 for image in images((40, 40), "float32"))
    expected = skimage.structural_similarity(x.astype(float), y.astype(float), data_range=1)
    assert SSIM(1)(x, y) == approx(expected, abs=1e-4)


def test_ssim_of_bytes_equals_that_of_their_fractions():
    x, y = images((3, 30, 30), "uint8")
    assert SSIM()(x, y) == approx(SSIM()(x / 255, y / 255), abs=1e-6)


def test_equal_images_are_perfect_and_nothing_is_better():
    x = torch.from_numpy(images((30, 30), "float32")[0]).requires_grad_()
    assert (MSE()(x, x), PSNR()(x, x), SSIM()(x, x)) == (0, math.inf, 1)
    assert 0.9999 < SSIM()(x * (1 - 1e-7), x) <= 1


@pytest.mark.parametrize("metric", [PSNR, SSIM])
def test_a_range_that_cannot_be_known_is_asked_for(metric):
    x, y = images((8, 8))
    for pair in [(x, y - 1), (x, y * 255), (x.astype(np.int16), y.astype(np.int16)), (x, y.astype(np.uint8))]:
        with pytest.raises(ValueError, match="data_range must be given"):
            metric()(*pair)
    with pytest.raises(ValueError, match="data_range must be a positive number, got 0"):
        metric(0)


def test_ssim_suspects_the_channel_axis_of_a_thin_image():
    with pytest.raises(ValueError, match=r"got \(20, 3\): is channel_dim=0 right"):
        SSIM()(*images((20, 20, 3)))
