"""A model's card, as Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Section(NamedTuple):
    title: str
    text: str
    heads: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def render_card(title: str, facts: Mapping[str, str], sections: Iterable[Section]) -> str:
    """`facts` may hold a user's text, which is shown as text."""
    blocks = [f"# {title}", "\n".join(f"- {name}: {_escaped(value)}" for name, value in facts.items())]
    for section in sections:
        blocks += [f"## {section.title}", section.text]
        if section.rows:
            lines = [section.heads, ["---"] * len(section.heads), *(map(_escaped, row) for row in section.rows)]
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    blocks.append(
        "A research and screening aid, not a diagnosis. Counts of 1 to 4 are hidden, the others are rounded to 5, "
        "and the table's rates come from the rounded counts."
    )
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&!#|~])", r"\\\1", " ".join(text.split()))
