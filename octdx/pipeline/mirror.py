"""`tables/` is made to match whichever run is current."""

from octdx.errors import OctdxError
from octdx.pipeline.output import CohortOutput, Manifest


def mirror_current(output: CohortOutput) -> None:
    """Copy the current run's tables into `tables/`, `runs` last, until no other run commits meanwhile."""
    mirrored = None
    while (current := output.current()) and current != mirrored:
        try:
            _mirror(output, current)
        except (FileNotFoundError, OctdxError):
            if output.current() == current:  # or else the run was replaced, and pruned
                raise
        mirrored = current


def _mirror(output: CohortOutput, current: Manifest) -> None:
    output.check_whole(current)
    for name in current["tables"]:
        if not output.table(name).is_copy_of(source := output.run_table(current["run_id"], name)):
            output.table(name).copy_from(source)
