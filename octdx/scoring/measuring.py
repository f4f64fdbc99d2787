"""Reads scans for a model, and measures each alone."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.inputs.images.sharing import IMAGE_DIGESTS
from octdx.inputs.layout import Layout
from octdx.inputs.reader import Reader
from octdx.models import Bundle
from octdx.schema.carrying import LASTING, ORIGINS
from octdx.schema.rows import MARKS, SCAN, kept_columns
from octdx.schema.scans import NOT_SIMULATED, Scans, add_note, encode_notes

IDENTITY = ["source_file", "source_row", "person_id", "eye"]  # the columns that tell a user which scan is meant
_ONLY_SIMULATED = "The model was fitted on simulated data, and scores nothing else. Fit a model on real controls"


def reader_for(bundle: Bundle, layout: Layout, keep: Iterable[str] = (), *, carrying: bool = False) -> Reader:
    """Make a reader of the columns that this model needs."""
    if bundle.device and layout.device and bundle.device.casefold() != layout.device.casefold():
        raise ConfigurationError(
            f"The model was fitted on scans from {bundle.device}, and the layout says {layout.device}. "
            "Devices measure differently: fit a model on this one's controls."
        )
    if layout.min_quality is None:
        layout = layout.model_copy(update={"min_quality": bundle.min_quality})
    return Reader(bundle.condition, layout, partial(_choose_columns, bundle), tuple(keep), carrying)


def _choose_columns(bundle: Bundle, available: frozenset[str]) -> set[str]:
    if bundle.simulated and "simulated" not in available:
        raise ConfigurationError(f"{_ONLY_SIMULATED}. (Simulated data has a column `simulated`.)")
    return bundle.scorer.choose_columns(available)


def measure_scans(bundle: Bundle, scans: Scans) -> pa.Table:
    """Measure each scan, and give it one narrow row. Its `reason` is null if it is usable."""
    if bundle.simulated:
        scans.rejections.add(~scans.equals("simulated", True), NOT_SIMULATED, _ONLY_SIMULATED)
    return narrow_rows(scans, **bundle.scorer.measure(scans))


def narrow_rows(scans: Scans, **measured: object) -> pa.Table:
    """Join the columns that every scan has, its kept columns, its measurements and its rejection."""
    names = scans.table.column_names
    lasting = [name for name in (*LASTING, *ORIGINS) if name in names]
    shared = [*SCAN.names, *lasting, *kept_columns(names), *([IMAGE_DIGESTS] if IMAGE_DIGESTS in names else [])]
    if "notes" in measured:
        for code, rows in scans.notes.items():
            measured["notes"] = add_note(measured["notes"], rows, code)
    marks = {MARKS.name: encode_notes(len(scans), scans.marks.items())}
    return pa.table({name: scans.table[name] for name in shared} | measured | marks | scans.rejections.columns())
