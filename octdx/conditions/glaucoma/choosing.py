"""Chooses which of a model's forms a file's columns are read for, and which one scores each scan."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.forms import GCIPL_ALONE, PROFILE, SECTORS, Form
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import has_thickness, shown_conventions
from octdx.errors import ConfigurationError
from octdx.schema.scans import NEEDS_LAYOUT, Scans

OTHER_CONVENTION = "other_sector_convention"
_STATE_CONVENTION = "rnfl_g_um in the data, or this in the layout: constants = { sector_convention = 45 } (or 40)"


def thickness_columns(protocols: Sequence[Protocol], available: frozenset[str]) -> set[str]:
    """Return the columns to read for every form that the file can give. Raise if it gives none."""
    own = protocols[0]
    sources = {each: source for each in protocols if (source := _source_of(each, available))}
    if not sources:
        missing = ", ".join(name for name in own.form.columns if name not in available)
        raise ConfigurationError(
            f"The model was fitted on {own.form_name}, and the file lacks {missing}"
            f"{' (or rnfl_000, rnfl_001, ...)' if own.form == PROFILE else ''}. Name the columns in the "
            "layout's `columns`, or fit a model on data in the file's own form."
        )
    best, source = next(iter(sources.items()))
    if (best.form, source, best.sector_convention) == (SECTORS, PROFILE, None):
        raise ConfigurationError(
            "Profiles cannot be cut into the model's sectors, whose widths are not known. "
            f"Fit it again with {_STATE_CONVENTION}"
        )
    refuse_incomplete_forms((each.form for each in protocols[: protocols.index(best)]), available)
    columns = {name for source in sources.values() for name in source.columns}
    columns |= {GCIPL} if any(each.with_gcipl for each in sources) else set()
    return columns | ({"rnfl_g_um"} & available if SECTORS in sources.values() else set())


def refuse_incomplete_forms(finer: Iterable[Form], available: frozenset[str]) -> None:
    """Raise if a finer form lacks only some columns, since one misnamed sector must not silently cost them all."""
    for form in finer:
        if (given := [name for name in form.own_columns if name in available]) and not form.source_in(available):
            missing = [name for name in form.columns if name not in available]
            raise ConfigurationError(
                f"The file has some columns of the {form.name}, but lacks {', '.join(missing)}. If they have other "
                f'names, add to the layout: columns = {{ {missing[0]} = "its name" }}. To use a coarser form, add: '
                f"ignore = {json.dumps(given)}"
            )


def choose_forms(protocols: Sequence[Protocol], scans: Scans) -> np.ndarray:
    """Return for each scan the place of the first protocol whose thickness it has.

    A scan that has none gets the first that its file has, whose quality control then says what is missing.
    """
    sources = {place: source for place, each in enumerate(protocols) if (source := _source_of(each, scans.present))}
    given = {form: has_thickness(scans, form) for form in set(sources.values())}
    conventions = _conventions_of(scans, protocols[0])
    chosen = np.full(len(scans), min(sources))
    for place, source in reversed(sources.items()):
        protocol, rows = protocols[place], given[source]
        if protocol.with_gcipl:
            rows = rows & has_thickness(scans, GCIPL_ALONE)
        if source == protocol.form == SECTORS and protocol.sector_convention:
            rows = rows & (conventions == protocol.sector_convention)
        chosen[rows] = place

    for place, source in sources.items():
        if source == protocols[place].form == SECTORS and (widths := protocols[place].sector_convention):
            _reject_unmatched_sectors(scans, (chosen == place) & given[source], conventions, widths, protocols[0])
    return chosen


def _source_of(protocol: Protocol, columns: frozenset[str]) -> Form | None:
    return None if protocol.with_gcipl and GCIPL not in columns else protocol.form.source_in(columns)


def _conventions_of(scans: Scans, own: Protocol) -> np.ndarray:
    """Return each scan's sector convention. One that shows none is taken to follow the model's."""
    return np.nan_to_num(shown_conventions(scans), nan=own.sector_convention or 0)


def _reject_unmatched_sectors(
    scans: Scans, rows: np.ndarray, conventions: np.ndarray, widths: int, own: Protocol
) -> None:
    detail = f"the model's narrow sectors are {widths}° wide and this scan's are not. Fit the model again to score both"
    scans.rejections.add(rows & (conventions != widths), OTHER_CONVENTION, detail)
    if own.form != SECTORS:  # so no sectors that it was fitted on can stand for these
        unknown = np.isnan(scans.numbers("sector_convention")) & np.isnan(scans.numbers("rnfl_g_um"))
        detail = f"The widths of the six sectors are not known. They need {_STATE_CONVENTION}"
        scans.rejections.add(rows & unknown, NEEDS_LAYOUT, detail)
