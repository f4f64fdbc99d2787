"""Counts as they may be shown outside the store."""


def disclose(count: int) -> str:
    """Counts of 1 to 4 could point to a person, and exact larger ones could be subtracted to give them."""
    return "<5" if 0 < count < 5 else f"{5 * round(count / 5):,}"
