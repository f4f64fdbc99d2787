"""A person-level condition that the package does not know: the difference between a person's two eyes."""

import numpy as np
import pyarrow as pa

from octdx.conditions import Condition, Decision, Fit, Scorer
from octdx.learning.calibration import threshold_for
from octdx.schema.columns import Number
from octdx.schema.fields import FLOAT, Field
from octdx.schema.stratifiers import Deciles


def right_eyes_of_pairs(scans):
    """Positions of the right eyes that their visit's left eye follows."""
    visits = list(zip(scans["person_id"].to_pylist(), scans["exam_date"].to_pylist(), strict=True))
    return np.flatnonzero([visits[at] == visits[at + 1] for at in range(len(visits) - 1)])


def differences(scans, right):
    pressure = scans["pressure_mmhg"].to_numpy()
    return pressure[right] - pressure[right + 1]


class AsymmetryScorer(Scorer):
    measurements = ("pressure_mmhg",)

    def choose_columns(self, available):
        return {"pressure_mmhg"}

    def measure(self, scans):
        return {"pressure_mmhg": scans.table["pressure_mmhg"], "notes": pa.nulls(len(scans), pa.string())}

    def decide(self, measured):
        right = right_eyes_of_pairs(measured)
        difference = differences(measured, right)
        score = np.abs(difference) / self.arrays["spread"][0]
        own = {
            "difference_mmhg": difference,
            "score": score,
            "flagged": score > self.settings["threshold"],
            "n_scans": np.full(len(right), 2),
        }
        single = measured.take(np.setdiff1d(np.arange(measured.num_rows), [*right, *right + 1]))
        why = {"reason": pa.repeat("one_eye", len(single)), "detail": pa.repeat("it has no fellow eye", len(single))}
        return Decision(_extended(measured.take(right), own), _extended(single, why))


def _extended(table, columns):
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


class Asymmetry(Condition):
    name = "asymmetry"
    per_eye = False
    methods = ("difference",)
    own_columns = (Number("pressure_mmhg", 1, 80, required=True),)
    own_fields = (Field("difference_mmhg", FLOAT, "Right minus left."),)
    own_stratifiers = (Deciles("difference_decile", "difference_mmhg"),)

    def screen(self, batches):
        pass

    def fit(self, batches, order, options):
        scans = pa.concat_tables(each.table for each in batches).take(order)
        right = right_eyes_of_pairs(scans)
        healthy = differences(scans, right)[scans["label"].to_numpy()[right] == 0]
        threshold = threshold_for(np.abs(healthy) / healthy.std(), np.arange(len(healthy)), options.specificity)
        return Fit(AsymmetryScorer({"threshold": threshold}, {"spread": np.array([healthy.std()])}))

    def restore(self, settings, arrays):
        return AsymmetryScorer(settings, arrays)

    def simulate(self, people, seed, shape):
        """One file for each eye."""
        random = np.random.default_rng(seed)
        label = (random.random(people) < 0.2).astype(int)
        shared = {"person_id": [f"P{number:04d}" for number in range(people)], "label": label}
        for eye, raised in (("OD", 10), ("OS", 0)):
            pressure = random.normal(16, 1, people) + raised * label
            yield pa.table({**shared, "eye": [eye] * people, "pressure_mmhg": pressure})
