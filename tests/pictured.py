"""A condition that the package does not know, whose score is the mean of an image."""

import io

import numpy as np
import pyarrow as pa

from octdx.conditions import Condition, Decision, Fit, ImageFile, Scorer
from octdx.schema.columns import ARRAYS, BadImage, Image, Picture


def mean_of(picture):
    if (array := picture.arrays[""]).ndim != 2:
        raise BadImage("it is not flat")
    return {"mean": array.mean()}


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


class BrightnessScorer(Scorer):
    def choose_columns(self, available):
        return {"photo"}

    def measure(self, scans):
        score = np.array([each["mean"] if each else np.nan for each in scans.images["photo"]])
        return {"score": score, "flagged": score > 10, "notes": pa.nulls(len(scans), pa.string())}

    def decide(self, measured):
        return Decision(measured)


class Brightness(Condition):
    name = "brightness"
    per_eye = scans_eyes = False
    methods = ("mean",)
    own_columns = (Image("photo", mean_of, ARRAYS, required=True), Image("unused", mean_of, ARRAYS))

    def choose_columns(self, available):
        return {"photo"}

    def screen(self, batches):
        pass

    def fit(self, batches, order, options):
        return Fit(BrightnessScorer({}, {}))

    def restore(self, settings, arrays):
        return BrightnessScorer(settings, arrays)

    def simulate(self, people, seed, shape):
        """Person n's image has the mean n."""
        paths = [f"images/Quennell-{number}.npy" for number in range(people)]
        for number, path in enumerate(paths):
            yield ImageFile(path, Picture({"": np.full((2, 2), float(number))}))
        ids = [f"P{number:03d}x" for number in range(people)]
        yield pa.table({"person_id": ids, "photo": paths, "unused": ["absent.npy"] * people, "label": [0] * people})
