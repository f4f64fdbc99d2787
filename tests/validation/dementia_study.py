"""The figures of docs/methods/dementia.md, on OASIS-1: `python -m tests.validation.dementia_study`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import octdx
from octdx.conditions.dementia.evaluation import as_in_paper, the_old
from octdx.conditions.dementia.methods import METHODS
from octdx.conditions.dementia.volumes import PLANES, pixels_of
from octdx.learning.detector_fitting import validate_detector
from octdx.learning.examples import Examples

TISSUES = {
    "white_matter_mm3": "fsl_wm_volume_mm3",
    "grey_matter_mm3": "fsl_gm_volume_mm3",
    "csf_mm3": "fsl_csf_volume_mm3",
}
LAYOUT = {"columns": {"person_id": "ID", **TISSUES}, "codes": {"label": {"": "0"}}}


def first_scans(public_data):
    table, tissues = (
        pd.read_csv(public_data / "oasis1" / name) for name in ("oasis_cross-sectional.csv", "tissue_volumes.csv")
    )
    return table[table.ID.str.endswith("_MR1")].merge(tissues)


def settings_of(public_data, method):
    return octdx.fit("dementia", first_scans(public_data), method=method, layout=LAYOUT).bundle.scorer.settings


def with_slices(public_data, with_traits=True):
    """The people whose slices are public. Their volumes are not, so they have no symmetry measures."""
    with np.load(public_data / "oasis1/slices.npz") as slices:
        people = first_scans(public_data).set_index("ID").loc[slices["id"]]
        pictures = {plane: np.stack([pixels_of(each, (1, 1)) for each in slices[plane]]) for plane in PLANES}
    people = people.assign(age=people.Age.astype(float), sex=(people["M/F"] == "F").astype(float))
    names = [*["age", "sex"] * with_traits, "eTIV", "nWBV", *TISSUES.values()]
    covariates = {"age": people.age, "sex": people.sex, "age_squared": (people.age - 60) ** 2}
    return Examples(
        tuple(names),
        people[names].to_numpy(float),
        (people.CDR > 0).to_numpy(int),
        np.arange(len(people)),
        {name: each.to_numpy() for name, each in covariates.items()},
        pictures,
    )


def show(title, rows):
    print(title, pd.DataFrame(rows).round(3).to_string(index=False), "", sep="\n")


if __name__ == "__main__":
    folder = Path(os.environ["OCTDX_PUBLIC_DATA"])
    for method, recipe in METHODS.items():
        settings, examples = settings_of(folder, method), with_slices(folder, with_traits=not recipe.adjusted)
        show(f"{method}, nested", [*settings["validation"]["results"], *settings["validation"]["age_alone"]])
        if recipe.adjusted:
            for title, own in (("with", examples), ("without", Examples(**vars(examples) | {"pictures": {}}))):
                found, _ = validate_detector(own, lambda _, recipe=recipe: recipe, 0.95, 5, the_old)
                show(f"{method}, nested, people with slices, {title} eigenbrains", found["results"][:1])
        else:
            show(f"{method}, as in the paper", settings["as_in_paper"]["results"])
            show(f"{method}, as in the paper, people with slices", as_in_paper(examples, recipe, 20))
        print({plane: each[2:] for plane, each in recipe(examples).eigenbrains.items()})
