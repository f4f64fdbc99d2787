"""Draws a study's figures as SVG, at a journal's full width, and so that they also read in grey."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from sklearn.metrics import auc, roc_curve

from octdx.operations.study.accuracy import COMPARED, EyeGroup
from octdx.operations.study.associations import CIRCLE
from octdx.operations.study.participants import EXCLUDED, STEPS
from octdx.operations.study.prevalence import BY_WAVE
from octdx.operations.study.wording import VARIANTS, name_and_unit, reason_text, slope_title, title_of, with_interval

WIDTH = 7.0  # inches
MOST_STRATA = 45
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "figure.constrained_layout.h_pad": 0.08,
    "legend.frameon": False,
    "text.parse_math": False,  # users' text stays text
    "svg.fonttype": "none",  # so that a publisher can edit it
    "svg.hashsalt": "octdx",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_LINES: dict[str, dict[str, Any]] = {
    "raw": {"color": "#777777", "linestyle": (0, (1.2, 1.2))},
    "compensated": {"color": "#d55e00", "linestyle": (0, (4, 1.5))},
    "model": {"color": "#0072b2", "linestyle": "-"},
    COMPARED: {"color": "#009e73", "linestyle": "-."},
}
_RULE: dict[str, Any] = {"color": "#999999", "linewidth": 0.6, "zorder": 0}
_BOX = {"boxstyle": "square,pad=0.7", "facecolor": "white", "edgecolor": "black", "linewidth": 0.7}
_ARROW = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}


def to_svg(figure: Figure) -> str:
    figure.savefig(
        text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None}
    )
    return text.getvalue()


def draw_flow(table: pl.DataFrame) -> Figure:
    """Draw the steps from the top down, with the exclusions between them at the side. The unit is a line of text."""
    steps = table.group_by((pl.col("step") != EXCLUDED).cum_sum().alias("nth"), maintain_order=True)
    blocks = [own.rows(named=True) for _, own in steps]
    gaps = [len(block) + 2 if len(block) > 1 else 2.5 for block in blocks[:-1]]
    tops = np.cumsum([0, *(4 + gap for gap in gaps)])
    figure = Figure((WIDTH, (tops[-1] + 4.4) * 0.145))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(tops[-1] + 4.2, -0.2))
    axes.set_axis_off()
    for top, gap, (step, *excluded) in zip(tops, [*gaps, 0], blocks, strict=True):
        axes.fill([0.03, 0.37, 0.37, 0.03], [top, top, top + 4, top + 4], fill=False, linewidth=0.7)
        axes.text(0.2, top + 1.4, STEPS[step["step"]], ha="center", va="center", weight="bold")
        axes.text(0.2, top + 2.7, _people_and_scans(step), ha="center", va="center")
        if gap:
            axes.annotate("", (0.2, top + 4 + gap), (0.2, top + 4), arrowprops=_ARROW)
        if excluded:
            lines = [f"{reason_text(row['reason']).capitalize()}: {_people_and_scans(row)}" for row in excluded]
            box = axes.text(
                0.43, middle := top + 4 + gap / 2, "\n".join(lines), va="center", bbox=_BOX, linespacing=1.3
            )
            axes.annotate("", (0.419, middle), (0.2, middle), arrowprops=_ARROW, zorder=box.zorder + 1)
    return figure


def _people_and_scans(row: dict) -> str:
    scans = f"{row['scans']:,} scan{'s' * (row['scans'] != 1)}"
    return f"{row['people']:,} {'person' if row['people'] == 1 else 'people'}, {scans}" if row["people"] else scans


def draw_prevalence(table: pl.DataFrame) -> Figure | None:
    shown = table.filter(~pl.col("stratifier").str.ends_with(BY_WAVE), pl.len().over("stratifier") <= MOST_STRATA)
    if (shown := shown.drop_nulls("prevalence")).is_empty():
        return None
    lines: list[tuple[str, dict | None]] = []
    for (stratifier,), own in shown.group_by("stratifier", maintain_order=True):
        lines += [] if stratifier == "all" else [(title_of(stratifier), None)]
        lines += [("All" if stratifier == "all" else row["stratum"][:40], row) for row in own.rows(named=True)]
    figure = Figure((WIDTH, 0.7 + 0.17 * len(lines)), layout="constrained")
    axes = figure.add_subplot(xlabel="Prevalence, % (95% CI)", ylim=(len(lines) - 0.3, -0.7))
    axes.set_yticks(range(len(lines)), [name for name, _ in lines])
    for place, ((_, row), label) in enumerate(zip(lines, axes.get_yticklabels(), strict=True)):
        label.set_fontweight("normal" if row and row["stratifier"] != "all" else "bold")
        if row:
            share, low, high = (100 * np.float64(row[f"prevalence{end}"]) for end in ("", "_low", "_high"))
            axes.plot([low, high], [place] * 2, color="black", linewidth=0.8)
            axes.plot(share, place, "s", color=_LINES["model"]["color"], clip_on=False)
            text = with_interval(row, "prevalence", ".1%")
            axes.text(1.02, place, text, va="center", transform=axes.get_yaxis_transform())
            if row["stratifier"] == "all":
                axes.axvline(share, **_RULE)
    axes.set_xlim(left=0)
    axes.tick_params(left=False)
    return figure


def draw_sector_slopes(table: pl.DataFrame) -> Figure | None:
    if "compensated" not in (table := table.filter(pl.col("measurement") != CIRCLE))["variant"]:
        return None
    figure, panels = _slope_panels(table)
    for axes, own in panels:
        names = own["measurement"].unique(maintain_order=True).to_list()
        axes.set_xticks(
            range(len(names)), [name_and_unit(name)[0].removeprefix("RNFL ").replace("global", "G") for name in names]
        )
        for variant, offset, face in (("raw", -0.14, "white"), ("compensated", 0.14, None)):
            rows, colour = own.filter(variant=variant), _LINES[variant]["color"]
            places = [names.index(name) + offset for name in rows["measurement"]]
            axes.vlines(places, rows["slope_low"], rows["slope_high"], color=colour, linewidth=0.9)
            axes.plot(places, rows["slope"], "o", color=colour, markerfacecolor=face, label=VARIANTS[variant])
    return _with_legend(figure)


def draw_circle_slopes(table: pl.DataFrame) -> Figure | None:
    if (table := table.filter(measurement=CIRCLE)).is_empty():
        return None
    figure, panels = _slope_panels(table)
    for axes, own in panels:
        axes.set_xticks(range(0, 361, 90), list("TSNIT"))
        axes.set_xlim(0, 360)
        for (variant,), rows in own.group_by("variant", maintain_order=True):
            rows, line = pl.concat([rows, rows[0].with_columns(angle_deg=360.0)]), _LINES[variant]
            axes.fill_between(
                rows["angle_deg"], rows["slope_low"], rows["slope_high"], color=line["color"], alpha=0.18, linewidth=0
            )
            axes.plot(rows["angle_deg"], rows["slope"], label=VARIANTS[variant], **line)
    return _with_legend(figure)


def _slope_panels(table: pl.DataFrame) -> tuple[Figure, list[tuple[Axes, pl.DataFrame]]]:
    parts = table.partition_by("model_id", "covariate")
    figure, panels = _panels(len(parts), columns=2 if len(parts) in (2, 4) else 3, height=1.9)
    for axes, own in zip(panels, parts, strict=True):
        axes.set_title(_titled(slope_title(own["covariate"][0]), own["model_id"][0], table["model_id"]))
        axes.axhline(0, **_RULE)
    figure.supylabel("Change in thickness, µm (95% CI)", size=8)
    return figure, list(zip(panels, parts, strict=True))


def draw_roc(groups: Sequence[EyeGroup], model_titles: Mapping[str, str]) -> Figure | None:
    if not (groups := [each for each in groups if not each.is_biased and each.results["is_case"].n_unique() == 2]):
        return None
    is_small = len(groups) > 4  # so that they fit one page, and share a legend
    figure, panels = _panels(len(groups), columns=4 if is_small else 2, height=2.1 if is_small else 3.2)
    for axes, group in zip(panels, groups, strict=True):
        axes.set(xlim=(0, 100), ylim=(0, 101), aspect=1, xlabel="100 − specificity, %", ylabel="Sensitivity, %")
        axes.set_title(_titled(group.title.capitalize(), model_titles[group.key["model_id"]], list(model_titles)))
        axes.plot([0, 100], [0, 100], **_RULE)
        for variant, (score, _) in group.variants.items():
            if (results := group.results.drop_nulls(score))["is_case"].n_unique() == 2:
                alarms, hits, _ = roc_curve(results["is_case"].to_numpy(), results[score].to_numpy())
                label = VARIANTS[variant] + ("" if is_small else f", {auc(alarms, hits):.3f}")
                axes.plot(100 * alarms, 100 * hits, label=label, **_LINES[variant])
        if not is_small:
            axes.legend(loc="lower right", title="AUROC", alignment="left")
    return _with_legend(figure) if is_small else figure


def draw_thresholds(table: pl.DataFrame) -> Figure | None:
    if not (parts := table.drop_nulls("cases_missed").partition_by("model_id")):
        return None
    figure, panels = _panels(len(parts), columns=2, height=3.0)
    for axes, own in zip(panels, parts, strict=True):
        cases = own["cases_found"][0] + own["cases_missed"][0]
        axes.plot([0, *own["people_referred"]], [cases, *own["cases_missed"]], **_LINES["model"])
        for referred, missed in own.filter(pl.col("places").is_null()).select("people_referred", "cases_missed").rows():
            axes.plot(referred, missed, "o", color="black", markersize=4.5, clip_on=False)
            axes.annotate("The model's threshold", (referred, missed), (6, 4), textcoords="offset points")
        axes.set(xlabel="People referred", ylabel="Cases missed", xlim=(0, None), ylim=(0, None))
        axes.set_title(_titled("", own["model_id"][0], table["model_id"]))
    return figure


def _panels(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Make a grid of panels. A lone one takes a single column's width."""
    rows, columns = math.ceil(count / columns), min(count, columns)
    figure = Figure((WIDTH if count > 1 else WIDTH / 2, rows * height + 0.2), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _titled(title: str, model: str, models: Sequence[str] | pl.Series) -> str:
    return f"{model}\n{title}".strip() if len(set(models)) > 1 else title


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
