"""Guesses at gaze that need no training. Each takes a grey uint8 image and gives its shape."""

import cv2
import numpy as np

CENTRE_SIGMA = 0.25
SPECTRUM_SIDE = 64
SURROUND_RADII = (12, 24, 48, 28, 56, 112)


def centre_bias(image: np.ndarray) -> np.ndarray:
    """A centred Gaussian, stretched with the image."""
    y, x = (((np.arange(side) + 0.5) / side - 0.5) / CENTRE_SIGMA for side in image.shape)
    return np.outer(np.exp(-(y**2) / 2), np.exp(-(x**2) / 2))


def spectral_residual(image: np.ndarray) -> np.ndarray:
    """Hou and Zhang 2007: what is left of the log spectrum once its smooth trend is removed."""
    small = cv2.resize(image, (SPECTRUM_SIDE,) * 2, interpolation=cv2.INTER_LINEAR_EXACT)
    spectrum = np.fft.fft2(small)
    amplitude = np.log1p(np.abs(spectrum))
    residual = amplitude - cv2.blur(amplitude, (3, 3))
    response = np.abs(np.fft.ifft2(np.exp(residual + 1j * np.angle(spectrum))))
    return cv2.resize(cv2.GaussianBlur(response, (5, 5), 8) ** 2, image.shape[::-1])


def montabone(image: np.ndarray) -> np.ndarray:
    """Montabone and Soto 2010: bright-on-dark and dark-on-bright contrast at six scales."""
    grey = cv2.GaussianBlur(cv2.GaussianBlur(image, (3, 3), 0), (3, 3), 0).astype(np.float32)
    contrasts = np.stack([grey - _surround(grey, radius) for radius in SURROUND_RADII])
    on, off = (np.floor(np.maximum(sign * contrasts, 0)).sum(axis=0) for sign in (1, -1))
    return on / max(on.max(), 1) + off / max(off.max(), 1)


def _surround(grey: np.ndarray, radius: int) -> np.ndarray:
    """The mean of each pixel's neighbours that lie in the image."""
    total, count = (
        cv2.boxFilter(
            layer, -1, (2 * radius + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT
        )
        for layer in (grey, np.ones_like(grey))
    )
    return (total - grey) / np.maximum(count - 1, 1)
