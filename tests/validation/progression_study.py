"""The figures in docs/methods/progression-validation.md.

`python -m tests.validation.progression_study` prints them.
"""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

import octdx
from tests import series
from tests.series import COLUMNS, SECTORS, WORLDS, controls, simulate_series
from tests.validation.trend_rules import Eyes, MixedModel, confirmed_event, global_trend, sensitivity, worst_sector

DESIGNS = ((2, 5), (4, 3), (6, 5))  # visits, years
CONTROLS = 600  # people, with four visits in three years
BANDS = {"age": [0, 50, 60, 70, 120], "axial_length_mm": [0, 22, 24, 26, 40]}
RULES = {"global trend": global_trend, "confirmed event": confirmed_event, "worst sector": worst_sector}


@cache
def model_of(world: str) -> octdx.Model:
    with warnings.catch_warnings(action="ignore"):
        return octdx.fit("glaucoma", controls(WORLDS[world], CONTROLS))


def follow(model: octdx.Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `progression`, in the frame's order and with the columns of each eye's first visit."""
    with warnings.catch_warnings(action="ignore"):  # of the few scans that fail quality control
        rows = model.score(frame).progression
    first = frame.drop_duplicates(["person_id", "eye"])
    rows = first.merge(rows, on=["person_id", "eye"], how="left")
    return rows.assign(score=rows["score"].fillna(-9), progressing=rows["progressing"].fillna(False).astype(bool))


def compare(world: str, people: int = 3000, mixed: bool = True) -> pd.DataFrame:
    """Sensitivity at 95% specificity. The other rules take their norms from the very eyes that set their limit."""
    found = {}
    for visits, years in DESIGNS:
        frames = [simulate_series(WORLDS[world], people, visits, years, 20 + share, share) for share in (0, 1)]
        stable, cases = (Eyes.of(each, visits) for each in frames)
        rules = RULES | ({"MixedLM": _mixed_model(world)} if mixed else {})
        own = {name: sensitivity(rule(stable, stable), rule(cases, stable)) for name, rule in rules.items()}
        own["octdx"] = sensitivity(*(follow(model_of(world), each)["score"] for each in frames))
        found[f"{visits} in {years}"] = own | {"told the truth": _knowing(world, stable, cases)}
    return pd.DataFrame(found).T


@cache
def _mixed_model(world: str) -> MixedModel:
    return MixedModel(Eyes.of(controls(WORLDS[world], CONTROLS), 4))


def _knowing(world: str, stable: Eyes, cases: Eyes) -> float:
    """A likelihood ratio with the simulator's losses and effect of quality. In normal noise, near the best."""
    rng, effect = np.random.default_rng(0), series.NOISE_SD * np.sqrt(series.QUALITY_SHARE) / series.QUALITY_SD
    usual, lost = (
        each._replace(values=each.values - effect * each.quality[..., None]).slopes[:, :6] for each in (stable, cases)
    )
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(usual.T))).T
    rates = rng.normal(series.CLINIC - series.AGEING, np.hypot(series.CLINIC_SD, series.AGEING_SD), 1500)
    losses = rates[rates < 0, None] * series.draw_shapes(WORLDS[world], rng, (rates < 0).sum()) @ whitening
    logs = [(each - usual.mean(axis=0)) @ whitening @ losses.T - (losses**2).sum(axis=1) / 2 for each in (usual, lost)]
    return sensitivity(*(logsumexp(each, axis=1) for each in logs))


def false_alarms(world: str, people: int = 4000) -> dict[str, pd.Series]:
    """Look at the same stable eyes after each of ten yearly visits."""
    frame = simulate_series(WORLDS[world], people, 10, 9, 30)
    so_far = {visits: frame[np.arange(len(frame)) % 10 < visits] for visits in range(2, 11)}
    looks = pd.concat((follow(model_of(world), each).assign(visits=n) for n, each in so_far.items()), ignore_index=True)
    found = {"by visits": looks.groupby("visits")["progressing"].mean()}
    for name, edges in BANDS.items():
        found[f"by {name}"] = looks.groupby(pd.cut(looks[name], edges))["progressing"].mean()
    found["coverage"] = _covers(looks).groupby(looks["visits"]).mean()
    found["ever flagged"] = pd.Series([looks.groupby(["person_id", "eye"])["progressing"].any().mean()])
    found["ever referred"] = pd.Series([looks.groupby("person_id")["referable"].any().mean()])
    return found


def _covers(rows: pd.DataFrame) -> pd.Series:
    return rows["true_slope"].between(rows["slope_low"], rows["slope_high"])


def traps(world: str, people: int = 1500) -> pd.DataFrame:
    """The share of stable eyes that are flagged in each case, and the intervals' coverage in progressing ones."""
    found = {}
    for visits, years in DESIGNS:

        def draw(visits: int = visits, years: int = years, **how: float) -> pd.DataFrame:
            return simulate_series(WORLDS[world], people, visits, years, 40, **how)

        place = np.arange(2 * people * visits) % visits
        frames = {
            "quality falls 8 dB": draw(quality_fall=8),
            "old glaucoma": draw(old_loss=True),
            "another form, 8% lower": _as_quadrants(_scaled(draw(), place >= visits // 2, 0.92), place >= visits // 2),
            "last scan 20% low": _scaled(draw(), place == visits - 1, 0.8),
            "last scan 8% low": _scaled(draw(), place == visits - 1, 0.92),
        }
        rows = {name: follow(model_of(world), frame) for name, frame in frames.items()}
        own = {name: each["progressing"].mean() for name, each in rows.items()}
        own["referred with a low last scan"] = max(
            each.groupby("person_id")["referable"].any().mean() for name, each in rows.items() if "last scan" in name
        )
        worse = follow(model_of(world), draw(progressing=1))
        found[f"{visits} in {years}"] = own | {
            "coverage if progressing": _covers(worse).mean(),
            "referred if progressing": worse["referable"].mean(),
        }
    return pd.DataFrame(found)


def _scaled(frame: pd.DataFrame, rows: np.ndarray, factor: float) -> pd.DataFrame:
    frame.loc[rows, [*COLUMNS, "rnfl_g_um"]] *= factor
    return frame


def _as_quadrants(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    for pole in "si":
        halves = [f"rnfl_t{pole}_um", f"rnfl_n{pole}_um"]
        frame[f"rnfl_{pole}_um"] = frame[halves].mean(axis=1).where(rows)
        frame.loc[rows, halves] = np.nan
    return frame


def lei_series(folder: Path) -> pd.DataFrame:
    """Fit on the stable series of four fifths of the people, and score the others' stable and changing ones."""
    true, changing, stable = (_read_lei(folder, name) for name in ("true", "reliable", "stable_reliable"))
    is_changing = np.ptp(Eyes.of(true, 10).values, axis=1).any(axis=1).repeat(10)
    changing, found = changing[is_changing], {}
    with warnings.catch_warnings(action="ignore"):
        models = [octdx.fit("glaucoma", stable[stable["fold"] != fold]) for fold in range(5)]
    rules = RULES | {"MixedLM": MixedModel(Eyes.of(stable, 10))}
    designs = {"2 in 4.5": [1, 10], "4 in 3": [1, 3, 5, 7], "6 in 4.5": [1, 3, 5, 6, 8, 10], "10 in 4.5": range(1, 11)}
    for name, visits in designs.items():
        frames = [each[each["number"].isin(visits)] for each in (stable, changing)]
        usual, cases = (Eyes.of(each, len(visits)) for each in frames)
        own = {title: sensitivity(rule(usual, usual), rule(cases, usual)) for title, rule in rules.items()}
        rows = [pd.concat(follow(models[fold], part) for fold, part in each.groupby("fold")) for each in frames]
        own["octdx"] = sensitivity(*(each["score"] for each in rows))
        own["stable flagged"], own["changing flagged"] = (each["progressing"].mean() for each in rows)
        found[name] = own | {"stable": len(usual.years), "changing": len(cases.years)}
    return pd.DataFrame(found).T


def _read_lei(folder: Path, name: str) -> pd.DataFrame:
    read = pd.read_csv(folder / "lei_series" / f"{name}.csv")
    ages = pd.read_csv(folder / "lei_series/person.csv").groupby("person")["age"].first()
    values, years = read[[f"oct.{each.upper()}" for each in SECTORS]].to_numpy(float), (read["visit"] - 1) / 2
    return pd.DataFrame(values, columns=COLUMNS).assign(
        person_id=read["id"].astype(str),
        eye=read["eye"].map({"R": "OD", "L": "OS"}),
        follow_up_years=years,
        age=pd.to_numeric(read["person"].map(ages), errors="coerce").fillna(65) + years,
        rnfl_g_um=values @ np.array([90, 40, 40, 110, 40, 40]) / 360,
        number=read["visit"],
        fold=read["person"] % 5,
        sector_convention=40,
        quality=25.0,
        label=0,
    )


def oasis2(folder: Path) -> pd.DataFrame:
    """Fit on four fifths of the people, and follow the others' whole-brain volume."""
    read = pd.read_csv(folder / "oasis2/oasis_longitudinal.csv")
    names = {"Subject ID": "person_id", "Sex": "sex", "Age": "age", "eTIV": "etiv_cm3", "nWBV": "nwbv"}
    frame = read[list(names)].rename(columns=names)
    frame = frame.assign(follow_up_years=read["MR Delay"] / 365.25, label=(read["CDR"] > 0).astype(int))
    groups = read.groupby("Subject ID")["Group"].first()
    fold = frame["person_id"].map(groups.groupby(groups).cumcount() % 5)
    with warnings.catch_warnings(action="ignore"):
        parts = [octdx.fit("dementia", frame[fold != each]).score(frame[fold == each]).progression for each in range(5)]
    rows = pd.concat(parts).set_index("person_id").assign(group=groups)
    lines = frame.groupby("person_id").apply(lambda own: np.polyfit(own["follow_up_years"], own["nwbv"], 1)[0])
    rows["least_squares"], is_ill = lines, rows["group"] != "Nondemented"
    found = rows.groupby("group").agg(
        people=("score", "count"),
        slope=("slope_per_year", "mean"),
        flagged=("progressing", "sum"),
        referred=("referable", "sum"),
    )
    found.attrs = {
        "score": roc_auc_score(is_ill, rows["score"]),
        "slope": roc_auc_score(is_ill, -rows["least_squares"]),
    }
    return found


def main() -> None:
    pd.set_option("display.width", 200, "display.max_columns", 20, "display.precision", 4)
    for world in WORLDS:
        print(f"\n{world}", compare(world), traps(world), sep="\n")
        for name, shares in false_alarms(world).items():
            print(name, shares.to_numpy(float).round(4))
    if folder := os.environ.get("OCTDX_PUBLIC_DATA"):
        print(lei_series(Path(folder)), brains := oasis2(Path(folder)), brains.attrs, sep="\n")


if __name__ == "__main__":
    main()
