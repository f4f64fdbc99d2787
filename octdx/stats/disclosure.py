"""Counts as they may be shown outside the store."""


def disclose(count: int) -> str:
    """Counts of 1 to 4 could point to a person, and exact larger ones could be subtracted to give them."""
    return "<5" if 0 < count < 5 else f"{_rounded(count):,}"


def disclose_rate(part: int, whole: int) -> str:
    return "-" if 0 < part < 5 or whole < 5 else f"{_rounded(part) / _rounded(whole):.1%}"


def _rounded(count: int) -> int:
    return 5 * round(count / 5)
