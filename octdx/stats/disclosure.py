"""Counts and rates as they may be shown outside the store."""

from typing import Any

FEWEST = 5
MOST_MOVED = 0.0125  # by rounding, for a rate that is shown
TOO_FEW = "too few"  # in place of any other rate
WHY_TOO_FEW = (
    f'A rate reads "{TOO_FEW}" where its count is hidden, or where rounding the counts could move it by more than '
    "about one percentage point."
)


def disclose(count: int) -> str:
    """Hide a count of 1 to 4, which could point to a person. Round larger ones, which could be subtracted."""
    return f"<{FEWEST}" if 0 < count < FEWEST else f"{rounded(count):,}"


def disclosed_share(part: int, whole: int) -> float | None:
    """Divide the rounded counts, if all counts that round to them give about the same. So a gap discloses nothing."""
    if 0 < part < FEWEST or whole < FEWEST:
        return None
    part, whole, error = rounded(part), rounded(whole), FEWEST // 2
    farthest = (part + error) / (whole - error) if part else 0
    return part / whole if farthest - part / whole <= MOST_MOVED else None


def disclose_rate(part: int, whole: int) -> str:
    return TOO_FEW if (share := disclosed_share(part, whole)) is None else f"{share:.1%}"


def rounded(count: Any) -> Any:
    """Round a whole number, or an array of them, to the nearest five."""
    return (count + FEWEST // 2) // FEWEST * FEWEST
