"""Recognises a training scan by a hash, so that a model holds neither its id nor its measurements."""

import numpy as np
import pyarrow as pa

from octdx.conditions import Scorer
from octdx.inputs.hashing import hash_scans
from octdx.learning.covariates import values_in
from octdx.schema.scans import as_array

_STEPS = 64  # to a unit: rounding errors lie between them, and decimal values never on one
_TELLING_MEASUREMENTS = 3


def keys_of(scorer: Scorer, scans: pa.Table) -> np.ndarray:
    """Hash each scan's id and measurements: studies share ids, and labels, dates and covariates get corrected.

    Nobody can be found in the keys without already having their scan.
    """
    measured = values_in(
        scans, [name for name in scorer.measurements if name in scans.column_names][:_TELLING_MEASUREMENTS]
    )
    columns = {name: pa.array(np.round(values * _STEPS), from_pandas=True) for name, values in measured.items()}
    return hash_scans(columns | {"person_id": as_array(scans["person_id"])}, None, scans.num_rows)
