"""The files in an output that octdx wrote, known by their names. The folder may hold the user's own as well."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain

from octdx.pipeline import heartbeat
from octdx.pipeline.output import FOLDERS
from octdx.storage import Location, StoredFile, concurrently
from octdx.storage.listing import list_all

_RUN = r"\d{8}T\d{12}Z-[0-9a-f]{6}"
_DRAFT = r"\.[0-9a-f]{32}\.tmp"
_COHORT = r"(?P<cohort>[^/]+)"
_KINDS = {
    "drafts": rf"(tables/[^/]+|current)/{_DRAFT}",
    "tables": rf"tables/[^/]+/{_COHORT}\.parquet",
    "pointers": rf"current/{_COHORT}\.json",
    "leftovers": rf"(work/|runs/(?=[^/]+/{_RUN}/)){_COHORT}/(({_RUN}/)?{_DRAFT}|{_RUN}/[^/]+\.arrow)",
    "runs": rf"runs/{_COHORT}/(?P<run>{_RUN})/.+",
    "pieces": rf"work/{_COHORT}/[0-9a-f]{{32}}(-[0-9a-f]{{8}})?\.arrows?",
    "markers": rf"work/{_COHORT}/{_RUN}{re.escape(heartbeat.SUFFIX)}",
}


@dataclass(repr=False)
class Holdings:
    """One cohort's files."""

    tables: list[StoredFile] = field(default_factory=list)
    pointers: list[StoredFile] = field(default_factory=list)
    runs: dict[str, list[StoredFile]] = field(default_factory=lambda: defaultdict(list))
    pieces: list[StoredFile] = field(default_factory=list)
    leftovers: list[StoredFile] = field(default_factory=list)
    markers: list[StoredFile] = field(default_factory=list)

    @property
    def results(self) -> list[StoredFile]:
        return [file for file in self.tables if file.location.parent.name not in ("status", "attempts")]

    @property
    def everything(self) -> list[StoredFile]:
        """All of them, so ordered that no table outlasts the pointer, and the pointer never names a missing run."""
        runs = [file for files in self.runs.values() for file in files]
        return [*self.tables, *self.pointers, *runs, *self.pieces, *self.leftovers, *self.markers]


def path_in(root: Location, file: StoredFile) -> str:
    return file.location.url.removeprefix(root.url).lstrip("/")


def take_inventory(root: Location) -> tuple[dict[str, Holdings], list[StoredFile]]:
    """List each cohort's files, and the drafts of tables and pointers, which do not say whose they are."""
    cohorts: dict[str, Holdings] = defaultdict(Holdings)
    drafts, known = [], set()
    for file in chain(*concurrently(list_all, [root / folder for folder in FOLDERS])):
        path = path_in(root, file)
        matches = ((kind, match) for kind, pattern in _KINDS.items() if (match := re.fullmatch(pattern, path)))
        kind, match = next(matches, ("", None))
        if kind == "drafts":
            drafts.append(file)
        elif match:
            held = cohorts[match["cohort"]]
            (held.runs[match["run"]] if kind == "runs" else getattr(held, kind)).append(file)
            # Any file might be named like a table or a pointer.
            if kind not in ("tables", "pointers") or path.startswith("tables/status/"):
                known.add(match["cohort"])
    return {name: cohorts[name] for name in known}, drafts
