"""Reads the manual's how-to pages, which tests follow."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def code_blocks(page, heading):
    """The language and the text of each block in one section."""
    section = (DOCS / "how-to" / f"{page}.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
