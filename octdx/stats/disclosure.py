"""Counts as they may be shown outside the store."""

from typing import Any

FEWEST = 5


def disclose(count: int) -> str:
    """Hide a count of 1 to 4, which could point to a person. Round larger ones, which could be subtracted."""
    return f"<{FEWEST}" if 0 < count < FEWEST else f"{rounded(count):,}"


def disclosed_share(part: int, whole: int) -> float | None:
    return None if 0 < part < FEWEST or whole < FEWEST else rounded(part) / rounded(whole)


def disclose_rate(part: int, whole: int) -> str:
    return "-" if (share := disclosed_share(part, whole)) is None else f"{share:.1%}"


def rounded(count: Any) -> Any:
    """Round a whole number, or an array of them, to the nearest five."""
    return (count + FEWEST // 2) // FEWEST * FEWEST
