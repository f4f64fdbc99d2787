"""A piece's file, and the source that decides whether it can be reused."""

from pathlib import Path

import grimp
import pyarrow as pa
import pytest

import octdx
from octdx.conditions import REGISTRY
from octdx.pipeline import pieces
from octdx.pipeline.manifest import PieceReceipt
from octdx.pipeline.steps.plan import scoring_source
from octdx.storage import Location

PACKAGE = Path(octdx.__file__).parent
# What measuring imports, but only to fit, to draw, to summarise or to move bytes.
HARMLESS = ("stats", "report", "progression", "storage", "errors")


@pytest.mark.parametrize("partitions", [1, 4, 8, 128])
def test_each_person_is_in_one_partition_whatever_the_sizes_of_the_pieces(partitions, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_ROWS", 100)
    work, rows = Location.of(tmp_path), pa.table({"person_id": [None, *map(str, range(799))]})
    large, small = (
        pieces.write_piece(work, PieceReceipt(source="s", fingerprint="f", files=[]), each)
        for each in (rows, rows[:90])
    )
    assert (len(large.blocks), len(small.blocks)) == (8, 1)
    found = []
    for number in range(partitions):
        own, few = (
            pieces.read_share(work, each, number, partitions)["person_id"].to_pylist() for each in (large, small)
        )
        assert set(few) == set(own) & set(rows[:90]["person_id"].to_pylist())
        found += own
    assert sorted(found, key=str) == sorted(rows["person_id"].to_pylist(), key=str)


def test_partitions_follow_the_cohorts_size():
    assert [pieces.count_shares(rows, 250_000) for rows in (0, 250_000, 250_001, 30_000_000)] == [1, 1, 2, 128]


def test_the_scoring_version_covers_all_that_measuring_imports():
    graph = grimp.build_graph("octdx", cache_dir=None)
    for condition, where in REGISTRY.items():
        covered = {
            ".".join(("octdx", *path.relative_to(PACKAGE).with_suffix("").parts)) for path in scoring_source(condition)
        }
        covered = {module.removesuffix(".__init__") for module in covered}
        imported = set().union(*map(graph.find_upstream_modules, ["octdx.scoring.measuring", where.partition(":")[0]]))
        assert {module for module in imported - covered if module.split(".")[1] not in HARMLESS} == set()
        assert not [module for module in covered if module.startswith(("octdx.report", "octdx.scoring.referrals"))]
