"""Writes a layout, with the advice on it worked in, as TOML."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from octdx.inputs.layout import Layout, TableLayout
from octdx.operations.check.advice import Advice
from octdx.operations.check.names import TO_FILL


def draft_layout(layout: Layout, advice: Mapping[str | None, Sequence[Advice]]) -> str:
    """Return the layout's TOML. `advice` is keyed by side table, with None for the scans."""
    lines = list(_lines(layout, advice.get(None, ())))
    for name, table in layout.covariates.items():
        lines += ["", f"[covariates.{name}]", *_lines(table, advice.get(name, ()))]
    return "\n".join(lines).strip()


def _lines(layout: TableLayout, advice: Sequence[Advice]) -> Iterator[str]:
    keys = layout.model_dump(exclude_defaults=True, exclude={"covariates"})
    if layout.preset:
        of_preset = TableLayout.parse({"preset": layout.preset.name}, "the preset").model_dump()
        keys = {key: value for key, value in keys.items() if value != of_preset.get(key)}
        keys = keys | {"preset": layout.preset.name}
    for each in advice:
        keys[each.key] = _merged(keys.get(each.key), each.value)
    for key, value in keys.items():
        yield from dict.fromkeys(f"# {each.why}" for each in advice if each.key == key)
        yield f"{key} = {_toml(value)}"


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    if isinstance(old, list | tuple):
        return list(dict.fromkeys([*old, *new]))
    return old if old is not None and new == TO_FILL else new


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in zip(keys, value.values(), strict=True))} }}"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)
