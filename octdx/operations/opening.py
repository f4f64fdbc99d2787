"""Opens cohorts' current runs, for the commands that only read. They take a programme file or an output folder."""

import os
from dataclasses import dataclass

from octdx.errors import ConfigurationError, OctdxError, suggest
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.output import CohortOutput, published_cohorts
from octdx.pipeline.withdrawal import count_withdrawn_scans
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.programme import Programme, load_programme
from octdx.storage import Location


@dataclass(frozen=True, repr=False)
class CurrentRun:
    output: CohortOutput
    manifest: Manifest
    programme: Programme | None  # None if only the output folder was named


@dataclass(frozen=True, repr=False)
class OpenedOutput:
    root: Location
    cohorts: list[str]  # the programme's, or else the published ones
    programme: Programme | None

    def chosen(self, cohort: str | None) -> list[str]:
        """List the cohort that was asked for, or all of them."""
        if cohort is not None and cohort not in self.cohorts:
            raise ConfigurationError(f"There is no cohort {cohort!r}. {suggest(cohort, self.cohorts)}")
        return self.cohorts if cohort is None else [cohort]

    def current_run(self, cohort: str | None) -> CurrentRun:
        """Open a cohort's current run, unless it holds someone who has withdrawn. A lone cohort need not be named."""
        name, *others = self.chosen(cohort)
        if others:
            raise ConfigurationError(f"Name one cohort with --cohort. Choose from: {', '.join(self.cohorts)}.")
        output = CohortOutput(self.root, name)
        if (manifest := output.current()) is None:
            raise ConfigurationError(f"Cohort {name} has no published run yet. Start one with `octdx run`.")
        output.check_whole(manifest)
        if self.programme and _holds_withdrawn(output, manifest, self.programme):
            raise OctdxError(f"Cohort {name} still holds someone who has withdrawn. `octdx run` removes them.")
        return CurrentRun(output, manifest, self.programme)


def open_output(where: str | os.PathLike[str]) -> OpenedOutput:
    """Find the output that a programme file names, or take the folder itself."""
    place = Location.of(where)
    if not place.name.lower().endswith(".toml"):
        if cohorts := published_cohorts(place):
            return OpenedOutput(place, sorted(cohorts), None)
        if not place.fs.isfile(place.path):
            raise ConfigurationError(
                f"{place} holds no published run. Name a programme file, or an output: the folder with tables/ in it."
            )
    programme = load_programme(where)
    return OpenedOutput(Location.of(programme.output), list(programme.cohorts), programme)


def _holds_withdrawn(output: CohortOutput, manifest: Manifest, programme: Programme) -> bool:
    listed = WithdrawnList.read_for_run(programme.withdrawn, manifest)
    return any(count_withdrawn_scans(output, manifest, listed))
