"""Every link within the manual, and every page that the source names, leads somewhere."""

import re
from collections import Counter
from urllib.parse import unquote

from tests.programs import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
SOURCE = [
    *(CHECKOUT / name for name in ("Makefile", "pyproject.toml", ".ci/run", "deploy/Dockerfile")),
    *(
        file
        for folder in ("octdx", "flows", "deploy", "tests")
        for file in (CHECKOUT / folder).rglob("*")
        if file.suffix in {".py", ".toml", ".yaml", ".env", ".html", ".sql", ".md"} and "format-1" not in file.parts
    ),
]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives a page's headings. A repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"\]\(.*?\)|[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in names.items() for number in range(count)}


def resolves(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def links(page):
    """Each relative link, with the file and the anchor that it names."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_resolves():
    found = {f"{page.relative_to(CHECKOUT)}: {link}": target for page in PAGES for link, *target in links(page)}
    broken = [link for link, target in found.items() if not resolves(*target)]
    assert found and not broken, "\n".join(broken)


def test_every_page_that_the_source_names_exists():
    found = {
        f"{file.relative_to(CHECKOUT)}: {match[0]}": (CHECKOUT / match[1], match[2])
        for file in [*SOURCE, *PAGES]
        for match in re.finditer(r"(?<![\w/.])(docs/[\w/-]*\w(?:\.\w+)?)(?:#([\w-]+))?", file.read_text())
    }
    broken = [name for name, target in found.items() if not resolves(*target)]
    assert found and not broken, "\n".join(broken)
