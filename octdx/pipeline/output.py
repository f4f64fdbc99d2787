"""Where one cohort's files lie in an output folder."""

import hashlib
import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from octdx.errors import OctdxError
from octdx.storage import Location
from octdx.storage.listing import list_all

FORMAT_VERSION = 1
FOLDERS = ("tables", "runs", "current", "work")
MANIFEST = "manifest.json"

Manifest = dict[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def published_cohorts(root: Location) -> list[str]:
    names = (file.location.name for file in list_all(root / "current"))
    return [name.removesuffix(".json") for name in names if name.endswith(".json") and not name.startswith(".")]


@dataclass(frozen=True)
class CohortOutput:
    root: Location
    cohort: str

    @property
    def own_folders(self) -> list[Location]:
        return [self.root / name for name in FOLDERS]

    @property
    def pointer(self) -> Location:
        return self.root / "current" / f"{self.cohort}.json"

    @property
    def work(self) -> Location:
        return self.root / "work" / self.cohort

    def piece(self, name: str) -> Location:
        return self.work / f"{name}.arrow"

    def piece_names(self) -> list[str]:
        names = (file.location.name for file in list_all(self.work))
        return [name.removesuffix(".arrow") for name in names if name.endswith(".arrow")]

    def table(self, name: str) -> Location:
        return self.root / "tables" / name / f"{self.cohort}.parquet"

    def run(self, run_id: str) -> Location:
        return self.root / "runs" / self.cohort / run_id

    def run_table(self, run_id: str, name: str) -> Location:
        return self.run(run_id) / f"{name}.parquet"

    def report(self, run_id: str) -> Location:
        return self.run(run_id) / "report.html"

    def manifest(self, run_id: str) -> Location:
        return self.run(run_id) / MANIFEST

    def read_manifest(self, run_id: str) -> Manifest:
        return dict(json.loads(self.manifest(run_id).read()))

    def current(self) -> Manifest | None:
        """The manifest of the current run, or None before the first."""
        return self.named_by(self.pointer.read_if_there())

    def named_by(self, pointer: bytes | None) -> Manifest | None:
        if pointer is None:
            return None
        try:
            manifest = self.read_manifest(json.loads(pointer)["run_id"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._damaged() from None
        if manifest["format_version"] > FORMAT_VERSION:
            raise OctdxError(f"{self.root} was written by a later octdx. Upgrade octdx.")
        return manifest

    def sizes(self, run_id: str) -> dict[str, int]:
        """Of the files that a run's manifest vouches for."""
        sizes = {file.location.name: file.size for file in list_all(self.run(run_id))}
        return {name: size for name, size in sizes.items() if name != MANIFEST and not name.startswith(".")}

    def is_whole(self, manifest: Manifest) -> bool:
        found = self.sizes(run_id := manifest["run_id"])
        has_tables = all(self.run_table(run_id, name).name in found for name in manifest["tables"])
        return has_tables and manifest.get("sizes", {}).items() <= found.items()

    def check_whole(self, current: Manifest) -> None:
        if not self.is_whole(current):
            raise self._damaged()

    def published(self, apart_from: Container[str]) -> list[Manifest]:
        """The current manifests of the output's cohorts."""
        manifests = []
        for cohort in published_cohorts(self.root):
            if cohort not in apart_from:
                with suppress(OctdxError):  # one cohort's damage must not stop another
                    manifests.append(CohortOutput(self.root, cohort).current())
        return [manifest for manifest in manifests if manifest]

    def _damaged(self) -> OctdxError:
        return OctdxError(
            f"{self.pointer} does not name a whole run. Restore the run's folder, or remove that file to "
            "start the cohort's history again."
        )
