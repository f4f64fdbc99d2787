"""Adds the features that come from images to the scans, as columns like any other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.conditions.dementia.columns import FEATURES, MASKED, SEGMENTED
from octdx.conditions.dementia.volumes import SYMMETRIES, TISSUES
from octdx.schema.columns import Image, Reduced
from octdx.schema.scans import BAD_IMAGE, IMPLAUSIBLE_VALUE, Scans


class Sources(NamedTuple):
    segmented: bool  # whether tissue volumes come from images. Those of another program are never mixed with them
    grid: list[float] | None  # the masked volumes' voxels along each axis, and their sizes; None without any

    @classmethod
    def of(cls, batches: Sequence[Scans]) -> Sources:
        """Find which images the training scans have, and their commonest grid."""
        grids = Counter(tuple(each["grid"].tolist()) for scans in batches for each in images_in(scans, MASKED) if each)
        segmented = any(any(images_in(scans, SEGMENTED)) for scans in batches)
        return cls(segmented, list(max(sorted(grids), key=grids.__getitem__)) if grids else None)

    @property
    def features(self) -> dict[str, Image]:
        return dict.fromkeys(TISSUES * self.segmented, SEGMENTED) | dict.fromkeys(SYMMETRIES * bool(self.grid), MASKED)

    def added_to(self, scans: Scans) -> Scans:
        """Return the scans with those features, and reject the images that cannot be compared with the others."""
        columns = dict(zip(scans.table.column_names, scans.table.columns, strict=True))
        for name, image in self.features.items():
            columns[name] = pa.array([each and each[name].item() for each in images_in(scans, image)], pa.float64())
        scans = replace(scans, table=pa.table(columns), present=scans.present.union(self.features))
        for column in (each for each in FEATURES if each.name in self.features):
            values = scans.numbers(column.name)
            detail = f"{SEGMENTED.name} gives {column.name} outside {column.low:,.0f} to {column.high:,.0f}"
            scans.rejections.add((values < column.low) | (values > column.high), IMPLAUSIBLE_VALUE, detail)
        if self.grid:
            other = [bool(each and each["grid"].tolist() != self.grid) for each in images_in(scans, MASKED)]
            detail = (
                "{}: it is not on the model's grid, {:g} × {:g} × {:g} voxels of {:g} × {:g} × {:g} mm. "
                "Register every volume to one atlas"
            )
            scans.rejections.add(np.array(other, bool), BAD_IMAGE, detail.format(MASKED.name, *self.grid))
        return scans


def images_in(scans: Scans, column: Image) -> Sequence[Reduced | None]:
    return scans.images.get(column.name) or [None] * len(scans)
