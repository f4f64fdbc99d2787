"""Where one cohort's files lie in an output folder, and which of its runs is current."""

import json
import uuid
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from octdx.errors import OctdxError
from octdx.pipeline import format_1
from octdx.pipeline.manifest import FORMAT_VERSION, Manifest
from octdx.pipeline.partitions import StoredPartitions
from octdx.storage import Location, concurrently, list_all

FOLDERS = ("tables", "runs", "current", "work")
MANIFEST = "manifest.json"


def new_run_id() -> str:
    """Make an id that sorts by the time at which the run started."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{uuid.uuid4().hex[:6]}"


def published_cohorts(root: Location) -> list[str]:
    names = (file.location.name for file in list_all(root / "current"))
    return [name.removesuffix(".json") for name in names if name.endswith(".json") and not name.startswith(".")]


def current_runs(root: Location, apart_from: Container[str]) -> list[Manifest]:
    """Read the manifest of each cohort's current run. A damaged cohort is passed over, so that it stops no other."""

    def current(cohort: str) -> Manifest | None:
        with suppress(OctdxError):
            return CohortOutput(root, cohort).current()
        return None

    cohorts = [cohort for cohort in published_cohorts(root) if cohort not in apart_from]
    return [manifest for manifest in concurrently(current, cohorts) if manifest]


@dataclass(frozen=True)
class CohortOutput:
    root: Location
    cohort: str
    # A committed manifest never changes, so each is read once.
    _manifests: dict[str, Manifest] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the manifests behind when this is sent to a worker."""
        return CohortOutput, (self.root, self.cohort)

    @property
    def own_folders(self) -> list[Location]:
        return [self.root / name for name in FOLDERS]

    @property
    def pointer(self) -> Location:
        """The file that names the current run. Replacing it commits a run."""
        return self.root / "current" / f"{self.cohort}.json"

    @property
    def work(self) -> Location:
        return self.root / "work" / self.cohort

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

    def current(self) -> Manifest | None:
        """Read the manifest of the current run. There is none before the first."""
        return self.named_by(self.pointer.read_if_there())

    def named_by(self, pointer: bytes | None) -> Manifest | None:
        """Read the manifest of the run that this content of the pointer names."""
        if pointer is None:
            return None
        try:
            return self.read_manifest(json.loads(pointer)["run_id"])
        except FileNotFoundError, ValueError, KeyError, TypeError:
            raise self._damaged() from None

    def read_manifest(self, run_id: str) -> Manifest:
        """Read a run's manifest, of any released format."""
        if run_id not in self._manifests:
            stored = json.loads(self.manifest(run_id).read())
            if stored["format_version"] > FORMAT_VERSION:
                raise OctdxError(f"{self.root} was written by a later octdx. Upgrade octdx.")
            is_format_1 = stored["format_version"] == 1
            self._manifests[run_id] = Manifest.model_validate(format_1.migrate(stored) if is_format_1 else stored)
        return self._manifests[run_id]

    def write_manifest(self, manifest: Manifest) -> None:
        self.manifest(manifest.run_id).write(manifest.model_dump_json().encode())
        self._manifests[manifest.run_id] = manifest

    def partitions(self, manifest: Manifest) -> StoredPartitions:
        """Open the partitions of a run of any released format."""
        if manifest.format_version == 1:
            return format_1.RebuiltPartitions(self.run(manifest.run_id), manifest)
        return StoredPartitions(self.run(manifest.run_id), manifest.partitions)

    def sizes(self, run_id: str) -> dict[str, int]:
        """List the sizes of the files that a run's manifest vouches for."""
        folder = self.run(run_id)
        return {
            file.location.url.removeprefix(f"{folder}/"): file.size
            for file in list_all(folder)
            if file.location.name != MANIFEST and not file.location.name.startswith(".")
        }

    def is_whole(self, manifest: Manifest) -> bool:
        return manifest.sizes.items() <= self.sizes(manifest.run_id).items()

    def check_whole(self, current: Manifest) -> None:
        if not self.is_whole(current):
            raise self._damaged()

    def _damaged(self) -> OctdxError:
        return OctdxError(
            f"{self.pointer} does not name a whole run. Restore the run's folder, or remove that file to "
            "start the cohort's history again."
        )
