"""Smooth ECE (Błasiok and Nakkiran, 2023), which needs no choice of bins.

https://arxiv.org/abs/2309.12236
"""

import numpy as np
from numpy.typing import NDArray

GRID = 1024
"""Residuals are summed in this many equal cells of [0, 1], far finer than any bandwidth that matters."""
_NARROWEST = 1e-6
_WIDEST = 2.0

Floats = NDArray[np.float64]


def smooth_ece(residuals: Floats, whole: Floats) -> Floats:
    """The smoothed error of each draw, at the one bandwidth that equals the smoothed error of the ``whole`` sample.

    The last axis holds each cell's sum of ``confidence - correct``, divided by the number of samples. The error falls
    as the bandwidth grows.
    """
    from scipy.optimize import brentq

    spectrum = _spectrum(whole)

    def excess(bandwidth: float) -> float:
        return float(_error(spectrum, bandwidth)) - bandwidth

    bandwidth = brentq(excess, _NARROWEST, _WIDEST, xtol=_NARROWEST) if excess(_NARROWEST) > 0 else _NARROWEST
    return _error(_spectrum(residuals), bandwidth)


def _spectrum(residuals: Floats) -> NDArray[np.complex128]:
    """Mirrored, so that a circular convolution reflects the kernel at 0 and 1."""
    return np.fft.rfft(np.concatenate([residuals, residuals[..., ::-1]], -1))


def _error(spectrum: NDArray[np.complex128], bandwidth: float) -> Floats:
    """Beyond the frequencies that are kept, the Gaussian is below the precision of a double."""
    kept = min(GRID + 1, int(3 / bandwidth) + 1)
    gaussian = np.exp(-0.5 * (np.pi * bandwidth * np.arange(kept)) ** 2)
    return np.abs(np.fft.irfft(spectrum[..., :kept] * gaussian, 2 * GRID)).sum(-1) / 2
