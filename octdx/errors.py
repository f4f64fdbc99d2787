"""The failures that octdx expects, each with a message that names the cause and the way out."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class OctdxError(Exception):
    """The work failed, and every published table is still whole.

    The message is safe to log. An input file's name can identify a person, so it is kept apart in `file`,
    which goes only to the store and to the user's own terminal.
    """

    exit_status = 1
    others: Sequence[OctdxError] = ()  # of further files, which only the terminal shows

    def __init__(self, message: str, file: str | None = None) -> None:
        super().__init__(message)
        self.file = file


class ConfigurationError(OctdxError):
    """The command, programme or layout is wrong: trying again will not help."""

    exit_status = 2


class StoreError(OctdxError):
    """The store failed in a way that may pass, so trying again later can help."""


class StoreRefusal(OctdxError):
    """The store refused a request, and will again until someone changes its settings or the credentials."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """End a message about an unknown word with the nearest valid one, or else with all of them."""
    choices = list(valid)
    nearest = get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
