"""Everything that the steps need to know about one run of one cohort."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.columns.header import plain
from octdx.inputs.reader import Reader
from octdx.inputs.standard import read_standard
from octdx.models import Bundle, load_bundle
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.withdrawn_list import Withdrawn
from octdx.programme import Programme
from octdx.schema.stratifiers import ALL
from octdx.scoring.analysis import Analysis
from octdx.scoring.measuring import reader_for
from octdx.storage import STORE_ERRORS, Location, StoredFile

_WORKING_NAMES = ("referral:", "measured:", "scan:", "_sketch")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{uuid.uuid4().hex[:6]}"  # sorts by starting time


@dataclass(frozen=True, repr=False)
class Run:
    """What it takes to publish."""

    run_id: str
    output: CohortOutput
    condition: Condition
    model_id: str
    keep: tuple[str, ...]
    analysis: Analysis
    withdrawn: Withdrawn

    @property
    def scratch(self) -> Location:
        """Holds assembled partitions until they are published."""
        return self.output.work / self.run_id

    @contextmanager
    def using_scratch(self) -> Iterator[None]:
        try:
            yield
        finally:
            with suppress(*STORE_ERRORS):
                self.scratch.remove_folder()


@dataclass(frozen=True, repr=False)
class Job(Run):
    """What it takes to score as well."""

    bundle: Bundle
    reader: Reader

    @classmethod
    def of(cls, programme: Programme, output: CohortOutput) -> "Job":
        run_id = new_run_id()  # first, so that a later run never has an older list of the withdrawn
        cohort, keep = programme.cohorts[output.cohort], programme.keep
        withdrawn, bundle = Withdrawn.read(programme.withdrawn, cohort.layout), load_bundle(Location.of(cohort.model))
        _check_keep(keep, bundle.condition)
        standard = read_standard(Location.of(cohort.standard_population)) if cohort.standard_population else ()
        analysis = Analysis(cohort.strata, cohort.layout.decimal, standard, bundle.scorer.reference)
        analysis.stratifiers(bundle.condition, keep)  # so that a mistake in them is told before the work
        reader = reader_for(bundle, cohort.layout, keep)
        return cls(run_id, output, bundle.condition, bundle.model_id, keep, analysis, withdrawn, bundle, reader)

    @property
    def side_files(self) -> list[StoredFile]:
        return [file for side in self.reader.sides for file in side.files]

    def listed_again(self) -> "Job":
        """A reader lists its side tables when it is made."""
        return replace(self, reader=replace(self.reader))

    def check_fits_output(self, replaced: Sequence[str]) -> None:
        """A BI tool reads a table's folder as one, so its files need the same columns once `replaced` are written."""
        condition = self.condition.name
        if (own := self.output.current()) and own["condition"] != condition:
            raise ConfigurationError(f"This cohort holds {own['condition']} results. Give the new one another name.")
        for other in self.output.published(apart_from=replaced):
            if other["keep"] != list(self.keep):
                raise ConfigurationError(
                    f"Cohort {other['cohort']} in this output has keep = {json.dumps(other['keep'])}, and a table has "
                    "the same columns in every cohort. Use that `keep`, run both cohorts together, or name another "
                    "output."
                )


def _check_keep(keep: Sequence[str], condition: Condition) -> None:
    # SQL engines ignore case, so names that differ only in that would collide too.
    taken = {plain(name) for name in (*condition.results_table().schema.names, "new_person", "n_scans", "simulated")}
    taken |= {plain(each.name) for each in (ALL, *condition.stratifiers)}
    for name in keep:
        if plain(name) in taken or not plain(name) or name.startswith(_WORKING_NAMES):
            raise ConfigurationError(f"The results already have a column like {name!r}. Remove it from `keep`.")
        taken.add(plain(name))
