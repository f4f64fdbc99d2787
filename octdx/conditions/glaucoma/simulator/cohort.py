"""Puts people, anatomy, disease and the scanner together."""

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma.simulator.anatomy import grow_anatomy
from octdx.conditions.glaucoma.simulator.disease import draw_glaucoma, surviving_axons_um
from octdx.conditions.glaucoma.simulator.imperfections import fail_scans, record_labels
from octdx.conditions.glaucoma.simulator.other_measurements import refract, scan_macula
from octdx.conditions.glaucoma.simulator.people import draw_eyes, for_both_eyes
from octdx.conditions.glaucoma.simulator.population import Population
from octdx.conditions.glaucoma.simulator.scanner import PROFILE_POINTS, draw_quality_db, scan
from octdx.conditions.simulating import DAY, FIRST_EXAM_DATE, SITES, STUDY_DAYS, person_ids

BLOCK_PEOPLE = 256  # small enough for a block's profiles to stay in the cache


def simulate_eyes(
    people: int,
    seed: int,
    *,
    first_person: int = 0,
    population: Population = Population(),  # noqa: B008 (frozen)
) -> tuple[pa.Table, np.ndarray]:
    """Simulate one visit of each person: a row for the right eye, then one for the left.

    Returns the rows and their RNFL profiles: (2 × people, 768) float32 µm, in TSNIT order in both eyes.
    People are numbered from `first_person + 1`. Each `first_person` has its own random stream, so a large
    cohort can be made in independent chunks.
    """
    if people < 1:
        raise ValueError(f"people must be at least 1, not {people}")
    if seed < 0 or first_person < 0:
        raise ValueError("seed and first_person must be at least 0")
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(first_person,)))
    ids = person_ids(seed, first_person, people)

    tables = []
    profiles = np.empty((2 * people, PROFILE_POINTS), np.float32)
    for start in range(0, people, BLOCK_PEOPLE):
        stop = start + BLOCK_PEOPLE
        table, profiles[2 * start : 2 * stop] = examine(rng, ids[start:stop], population)
        tables.append(table)
    return pa.concat_tables(tables).combine_chunks(), profiles


def examine(rng: np.random.Generator, ids: list[str], population: Population) -> tuple[pa.Table, np.ndarray]:
    people = len(ids)
    eyes = draw_eyes(rng, people, population.myopic_share)
    anatomy = grow_anatomy(rng, eyes, population.bundle_width_scale)
    has_glaucoma = draw_glaucoma(rng, eyes, population)
    axons_um = surviving_axons_um(rng, anatomy, has_glaucoma, population)
    quality_db = draw_quality_db(rng, eyes)
    table = pa.table(
        {
            "person_id": for_both_eyes(np.array(ids)),
            "eye": np.tile(["OD", "OS"], people),
            "exam_date": for_both_eyes(FIRST_EXAM_DATE + DAY * rng.integers(STUDY_DAYS, size=people)),
            "age": eyes.age,
            "sex": np.where(eyes.is_female, "F", "M"),
            "site": for_both_eyes(rng.choice(SITES, people)),
            "quality": quality_db,
            "label": has_glaucoma.astype(np.int32),
            "axial_length_mm": eyes.axial_length_mm,
            "disc_fovea_distance_mm": eyes.disc_fovea_distance_mm,
            "disc_fovea_angle_deg": eyes.disc_fovea_angle_deg,
        }
    )
    profiles = scan(rng, anatomy.floor_um + axons_um, quality_db, population.noise_um)

    # Each of these has a stream of its own, so that asking for one changes nothing else.
    failing, labelling, refracting, macular = rng.spawn(4)
    if population.failed_share:
        profiles = fail_scans(failing, profiles, population)
    if population.undiagnosed_share or population.examined_share < 1:
        labels = record_labels(labelling, has_glaucoma, profiles, population)
        table = table.set_column(table.column_names.index("label"), "label", labels)
    if population.with_refraction:
        table = table.append_column("spherical_equivalent_d", pa.array(refract(refracting, eyes)))
    if population.with_macula:
        table = table.append_column("gcipl_um", pa.array(scan_macula(macular, anatomy, axons_um)))
    return table, profiles
