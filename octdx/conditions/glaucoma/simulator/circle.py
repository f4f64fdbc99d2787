"""Shapes on the scan circle: 0° is temporal, 90° superior, 180° nasal and 270° inferior."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

# Nothing in an eye is finer than this grid, which takes a third of the work of the device's 768 points.
GRID_POINTS = 256
LN_2 = math.log(2)
GRID_TURNS = np.arange(GRID_POINTS, dtype=np.float32) / GRID_POINTS


@dataclass(frozen=True)
class Ridges:
    """Gaussian cross-sections of things that cross the circle. Each array is (eyes, ridges)."""

    centre_deg: np.ndarray
    sd_deg: np.ndarray
    height: np.ndarray

    def profile(self, squareness: float = 1) -> np.ndarray:
        """Sum each eye's ridges: (eyes, GRID_POINTS). A squareness above 1 makes them flatter and steeper."""
        total = np.zeros((len(self.height), GRID_POINTS), np.float32)
        parameters = np.array([self.centre_deg / 360, -0.5 * (360 / self.sd_deg) ** 2, self.height], np.float32)
        # One ridge at a time, in place, so that the work stays in the cache.
        for centre_turns, steepness, height in parameters.transpose(2, 0, 1)[..., None]:
            ridge = GRID_TURNS - centre_turns
            ridge -= np.rint(ridge)
            ridge *= ridge
            ridge *= steepness
            if squareness != 1:
                ridge = -LN_2 * (ridge / -LN_2) ** squareness
            np.exp(ridge.clip(-30, 0, out=ridge), out=ridge)  # underflow is slow
            ridge *= height
            total += ridge
        return total


def smooth_noise(white_noise: np.ndarray, sd_deg: float) -> np.ndarray:
    """Blur (eyes, GRID_POINTS) white noise round the circle with a Gaussian, keeping its variance."""
    gain = np.exp(-0.5 * (np.arange(GRID_POINTS // 2 + 1) * np.radians(sd_deg)) ** 2)
    gain /= np.linalg.norm(fft.irfft(gain))
    return fft.irfft(fft.rfft(white_noise) * gain.astype(np.float32))


def resample(profiles: np.ndarray, points: int) -> np.ndarray:
    """Interpolate from the grid to more points, without corners."""
    return fft.irfft(fft.rfft(profiles, norm="forward"), points, norm="forward")
