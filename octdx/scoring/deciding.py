"""From whole people's measured scans to their results and rejects."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.cells import CARRIED
from octdx.inputs.images.sharing import reject_shared_images, shared_images
from octdx.learning.examples import person_numbers
from octdx.models import Bundle
from octdx.schema.scans import add_note
from octdx.scoring.measuring import IDENTITY
from octdx.scoring.referrals import still_ungraded
from octdx.scoring.training import in_training
from octdx.scoring.visits import COMPARED, has_doubtful_identity, is_latest_exam, resolve_visits
from octdx.stats.strata import decade_of


class Decided(NamedTuple):
    results: pa.Table  # a person's rows are together, and `new_person` marks the first
    rejects: pa.Table
    rows_used: int
    ungraded: pa.Table  # the rejected scans that no later one has made up for


def settle_visits(rows: pa.Table, traits: Sequence[str] = ()) -> tuple[np.ndarray, pa.Table]:
    """Of whole people's narrow rows: the positions to use, in order, and the rejects, with these `traits`."""
    rows = reject_shared_images(rows, shared_images(rows))
    usable = np.flatnonzero(rows["reason"].is_null().to_numpy())
    order, rejections = resolve_visits(rows.select(COMPARED).take(usable))
    lost = ~rejections.usable
    beaten = rows.select([*IDENTITY, *traits]).take(usable[lost])
    for name, column in rejections.columns().items():
        beaten = beaten.append_column(name, column.filter(lost))
    return usable[order], pa.concat_tables([_rejected(rows, traits), beaten])


def decide_people(bundle: Bundle, rows: pa.Table) -> Decided:
    keep = [name for name in rows.column_names if name.startswith(CARRIED)]
    traits = ["exam_date", *(name for name in bundle.condition.traits if name in rows.column_names), *keep]
    order, rejects = settle_visits(rows, traits)
    used = rows.select([name for name in rows.column_names if name not in ("reason", "detail", "doubts")]).take(order)
    used = used.append_column("scan:position", pa.array(np.arange(len(used))))
    used = used.append_column("in_training", in_training(bundle.scorer, used, bundle.condition.per_eye))
    results, unused = bundle.scorer.decide(used)
    if unused is not None:
        rejects = pa.concat_tables([rejects, _rejected(unused, traits)])
        used = used.filter(np.isin(np.arange(len(used)), unused["scan:position"], invert=True))
    scans = (pc.sum(results["n_scans"]).as_py() or 0) if "n_scans" in results.column_names else results.num_rows

    person = person_numbers(results)
    steps = np.diff(person, prepend=-1)
    assert (steps >= 0).all(), "`decide` must keep each person's results together"
    # Such an id may be two people, and neither may drop out of a query for the latest visits.
    doubtful = has_doubtful_identity(person, results)
    notes = add_note(results["notes"], doubtful, "identity_doubtful")
    results = (
        results.set_column(results.column_names.index("notes"), "notes", notes)
        .append_column("new_person", pa.array(steps > 0))
        .append_column("is_latest_exam", pa.array(is_latest_exam(person, results["exam_date"]) | doubtful))
    )
    ungraded = _as_published(still_ungraded(rejects, used))
    return Decided(_as_published(results), rejects.select([*IDENTITY, "reason", "detail"]), scans, ungraded)


def measured_name(name: str, keep: Iterable[str]) -> str:
    """A kept column, which is text, takes its name from any unpublished measurement that has it."""
    return f"measured:{name}" if name in keep else name


def _as_published(rows: pa.Table) -> pa.Table:
    keep = [name.removeprefix(CARRIED) for name in rows.column_names if name.startswith(CARRIED)]
    rows = rows.rename_columns([measured_name(name, keep).removeprefix(CARRIED) for name in rows.column_names])
    return rows.append_column("age_band", decade_of(rows["age"].to_numpy()))


def _rejected(rows: pa.Table, traits: Sequence[str]) -> pa.Table:
    return rows.select([*IDENTITY, *traits, "reason", "detail"]).filter(rows["reason"].is_valid()).combine_chunks()
