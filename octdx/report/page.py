"""Sections into HTML. Jinja escapes every text, and the page forbids itself any script or request."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

lazy from jinja2 import Environment, PackageLoader, StrictUndefined, Template  # which a scoring worker has no use for

from octdx.report.charts import lay_out
from octdx.schema.pages import Chart, Gauge, Grid, Section
from octdx.stats.disclosure import TOO_FEW, WHY_TOO_FEW

ROUNDING = "Counts of 1 to 4 are hidden, the others are rounded to 5, and rates come from the rounded counts."


def render_page(
    title: str,
    facts: Mapping[str, str],
    sections: Iterable[Section],
    warnings: Sequence[str] = (),
    footer: str = ROUNDING,
) -> str:
    return _template().render(title=title, facts=facts, sections=list(sections), warnings=warnings, footer=footer)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("octdx.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"lay_out": lay_out, "note_on": _note_on}
    environment.tests |= {"chart": lambda part: isinstance(part, Chart), "gauge": lambda cell: isinstance(cell, Gauge)}
    return environment.get_template("page.html")


def _note_on(grid: Grid) -> str:
    texts = (cell.text if isinstance(cell, Gauge) else cell for row in grid.rows for cell in row)
    return WHY_TOO_FEW if TOO_FEW in texts else ""
