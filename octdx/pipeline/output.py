"""Where one cohort's files lie in an output folder."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from octdx.errors import OctdxError
from octdx.storage import Location, list_files

FORMAT_VERSION = 1


@dataclass(frozen=True)
class CohortOutput:
    root: Location
    cohort: str

    @property
    def own_folders(self) -> list[Location]:
        return [self.root / name for name in ("tables", "runs", "current", "work")]

    @property
    def pointer(self) -> Location:
        return self.root / "current" / f"{self.cohort}.json"

    @property
    def work(self) -> Location:
        return self.root / "work" / self.cohort

    def piece(self, fingerprint: str) -> Location:
        return self.work / f"{fingerprint}.arrow"

    def table(self, name: str) -> Location:
        return self.root / "tables" / name / f"{self.cohort}.parquet"

    def run(self, run_id: str) -> Location:
        return self.root / "runs" / self.cohort / run_id

    def run_table(self, run_id: str, name: str) -> Location:
        return self.run(run_id) / f"{name}.parquet"

    def manifest(self, run_id: str) -> Location:
        return self.run(run_id) / "manifest.json"

    def current(self) -> dict[str, Any] | None:
        """The manifest of the current run, or None before the first."""
        try:
            pointer = self.pointer.read()
        except FileNotFoundError:
            return None
        try:
            manifest: dict[str, Any] = json.loads(self.manifest(json.loads(pointer)["run_id"]).read())
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise OctdxError(
                f"{self.pointer} does not name a whole run. Restore the run's folder, or remove that file to "
                "start the cohort's history again."
            ) from None
        if manifest["format_version"] > FORMAT_VERSION:
            raise OctdxError(f"{self.root} was written by a later octdx. Upgrade octdx.")
        return manifest

    def published(self, apart_from: Container[str]) -> list[dict[str, Any]]:
        """The current manifests of the output's cohorts."""
        manifests = []
        for file in list_files(self.pointer.parent):
            if (cohort := file.location.name.removesuffix(".json")) not in apart_from:
                with suppress(OctdxError):  # one cohort's damage must not stop another
                    manifests.append(CohortOutput(self.root, cohort).current())
        return [manifest for manifest in manifests if manifest]
