"""The assumptions that a study may want to vary."""

import math
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Population:
    """Changing a field keeps the same people, so two populations can be compared eye by eye."""

    prevalence_scale: float = 1.0
    """Multiplies every eye's risk of glaucoma; 0 gives only controls."""
    noise_um: float = 2.6
    """SD of a point's measurement error in a scan of typical quality."""
    bundle_width_scale: float = 1.0
    """Above 1, the same axons lie in broader, flatter bundles."""
    wedge_width_deg: float = 30.0
    """Median full width at half depth of a wedge defect in moderate disease."""
    diffuse_share: float = 0.25
    """Share of glaucomatous eyes with diffuse loss alone, without a wedge."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, not {value}")
        if self.bundle_width_scale == 0 or self.wedge_width_deg == 0:
            raise ValueError("bundle_width_scale and wedge_width_deg must be above 0")
        if self.diffuse_share > 1:
            raise ValueError(f"diffuse_share must be from 0 to 1, not {self.diffuse_share}")
