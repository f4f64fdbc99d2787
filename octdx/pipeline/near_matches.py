"""Compares ids as people and spreadsheets write them, so that no slip in the list leaves a person published."""

import polars as pl
import pyarrow as pa

from octdx.inputs.rows import SITE_MARK

_ID = pl.col("id")
_COMMENT = r"\s*#(\s|\pL).*$|\s+#$"
_IS_EXACT = _ID.str.contains(r"(?i)#\s*exact\b")
_START = f"(^|{SITE_MARK})"  # of the id, which may follow its site
_TIDY = (
    _ID.str.normalize("NFKC")
    .str.replace_all(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]", "")
    .str.replace_all("[\\p{Pd}\N{MINUS SIGN}]", "-")
)


def as_meant(entries: pa.Array) -> pa.Array:
    """Take from each entry what is plainly no part of an id: a comment, quotes, `.00` or an invisible character."""
    quote = "['`\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}]"
    meant = (
        _TIDY.str.replace(rf"\s({_COMMENT})", "")
        .str.replace_all(f"{_START}{quote}+|{quote}+$", "$1")
        .str.strip_chars()
        .str.replace(rf"{_START}(\d+)[.,]0+$", "$1$2")
    )
    chosen = pl.when(_IS_EXACT).then(_ID.str.replace(_COMMENT, "")).otherwise(meant)
    return pl.DataFrame({"id": entries}).select(chosen).to_series().to_arrow().cast(pa.string())


def find_near_matches(entries: pa.Array, ids: pl.Series) -> list[str]:
    """Give the entries that might mean one of these ids, apart from those marked `# exact`."""
    meant = pl.DataFrame({"entry": entries, "id": as_meant(entries)})
    meant = meant.filter(~pl.DataFrame({"id": entries}).select(_IS_EXACT).to_series())
    words = _ID.str.extract_all(r"[^\s/;,&+|]+")
    readings = (
        _ID,
        _ID.str.extract(r"^(.+?)[\s(#]"),  # without a remark
        _ID.str.replace_all(r"(\d)[,.'\s](\d{3})\b", "$1$2"),  # without the marks between thousands
        _ID.str.extract(f"{SITE_MARK}(.+)"),  # for a cohort whose ids have no site
    )
    # Several ids in one cell have one length, unlike the words of a remark.
    several = meant.select("entry", id=words, length=words.list.first().str.len_chars()).explode("id")
    several = several.filter(_ID.str.len_chars() == pl.col("length"), _ID.str.contains(r"\d")).drop("length")
    every = pl.concat([*(meant.select("entry", id=each) for each in readings), several]).drop_nulls()
    return every["entry"].filter(loosely(every["id"]).is_in(loosely(ids).implode())).unique().sort().to_list()


def loosely(ids: pl.Series) -> pl.Series:
    """Write ids without case, leading zeros or punctuation. Numbers stay apart, so 1-23 is not 12-3."""
    loose = (
        _TIDY.str.to_lowercase()
        .str.replace(r"^0+(\pL)", "$1")
        .str.replace_all(r"0*(\d+)", "${1}_")
        .str.replace_all(r"(\d_)|[^\pL\d]", "$1")
    )
    return pl.DataFrame({"id": ids}).select(loose).to_series()
