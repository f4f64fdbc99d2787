"""A simulator built on other lines than the product's, to show whether a result depends on how eyes are simulated.

It scales a curve with four peaks, where the product's lays down bundles. Its wedges are flat with steep edges, its
healthy variation has heavy tails, and its ages are uniform.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

ANGLES = np.arange(768, dtype=np.float32) * 360 / 768
FLOOR_UM = 30


def simulate(eyes, seed, risk, long=False):
    rng = np.random.default_rng(seed)

    def normal(sd):
        return sd * rng.normal(size=(eyes, 1))

    def around(typical, log_sd):
        return typical * np.exp(normal(log_sd))

    def distance(centre):
        return np.abs((ANGLES - centre.astype(np.float32) + 180) % 360 - 180)

    def bump(centre, width, height):
        return height.astype(np.float32) * np.exp(-0.5 * (distance(centre) / width.astype(np.float32)).clip(0, 8) ** 2)

    def ripple(size, sd_deg):
        coarse = gaussian_filter1d(rng.standard_normal((eyes, 96), np.float32), sd_deg / 3.75, mode="wrap")
        return np.fft.irfft(np.fft.rfft(size * coarse / coarse.std()), 768) * 8

    age, is_female = rng.uniform(50, 85, (eyes, 1)), rng.random((eyes, 1)) < 0.55
    myopia = (rng.random((eyes, 1)) < 0.07) * rng.exponential(2, (eyes, 1))
    length = (26 + rng.exponential(0.8, (eyes, 1)) if long else 23.1 + normal(0.8) + myopia).clip(19, 31)
    extra, fovea_angle = length - 23.2, 7.8 + normal(3.6)
    half_opening = (145 - 5.9 * extra - 7.6 * (is_female - 0.55) + normal(17)) / 2
    turn = -0.7 * (fovea_angle - 7.8) + normal(3)
    upper, lower = turn + half_opening + normal(4), turn - half_opening + normal(4)

    profiles = 62 + bump(upper, around(20, 0.15), around(80, 0.16)) + bump(lower, around(19, 0.15), around(98, 0.14))
    profiles += bump(upper + 45 + normal(6), around(17, 0.15), around(42, 0.3))
    profiles += bump(lower - 42 + normal(6), around(17, 0.15), around(48, 0.3))
    for vessel in upper, upper, lower, lower, upper + 45, lower - 42:
        profiles += bump(vessel + normal(10), around(3, 0.2), around(16, 0.4))
    profiles *= np.exp(ripple(0.06, 20) + ripple(0.03, 6) + 0.06 * rng.standard_t(8, (eyes, 1)))
    profiles *= (1 - 0.027 * extra) * (1 - 0.0023 * (age - 63))

    is_case, severity = rng.random((eyes, 1)) < risk(age, length), rng.beta(1.2, 3, (eyes, 1))
    surviving = 1 - 0.3 * severity * rng.random((eyes, 1))
    for chance in 0.85, 0.35:
        centre = np.where(rng.random((eyes, 1)) < 0.6, lower, upper) + normal(12)
        outside = (distance(centre) - rng.uniform(6, 14, (eyes, 1)) - 30 * severity).clip(-50, 50)
        depth = (rng.random((eyes, 1)) < chance) * (0.15 + 0.75 * severity)
        surviving = surviving * (1 - depth / (1 + np.exp(outside / 2.5)))
    profiles = np.where(is_case, FLOOR_UM + (profiles - FLOOR_UM) * surviving, profiles) + ripple(2.6, 3)

    columns = {
        "age": age,
        "sex": np.where(is_female, "F", "M"),
        "axial_length_mm": length,
        "disc_fovea_distance_mm": 4.76 + 0.21 * extra + normal(0.27),
        "disc_fovea_angle_deg": fovea_angle,
        "label": is_case.astype(int),
    }
    frame = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return frame.assign(
        person_id=[f"{seed}-{n}" for n in range(eyes)], eye="OD", rnfl_um=list(profiles.clip(1).astype("f4"))
    )
