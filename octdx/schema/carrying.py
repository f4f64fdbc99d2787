"""The values that last from one of a person's visits to the next, and where a scan has each from."""

from enum import IntEnum

from octdx.schema.columns import AXIAL_LENGTH, BIRTH_DATE, SEX

LIFELONG = (SEX.name, BIRTH_DATE.name)  # any row of the person gives these, whatever its eye and date
BIOMETRY = (AXIAL_LENGTH.name, "disc_area_mm2", "disc_fovea_distance_mm", "disc_fovea_angle_deg")
LASTING = (*LIFELONG, *BIOMETRY)
CARRIED = "carried"  # the note on a value from another visit, after the column's name


class Origin(IntEnum):
    """How a scan stood with a lasting value when it was read. Carrying leaves this as it is, so it can be redone."""

    GIVES = 0  # it has the value, and other visits may take it
    KEEPS = 1  # it has it from a side table with `within_days`, or has no use for it
    DISTANT = 2  # it has it from a side table's row of another visit
    LACKS = 3


def origin_of(name: str) -> str:
    """Name the column that holds each scan's `Origin` for this value."""
    return f"scan:origin:{name}"


ORIGINS = tuple(map(origin_of, LASTING))
