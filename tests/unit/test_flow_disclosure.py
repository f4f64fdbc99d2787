"""Users' text and exact counts, on their way to Prefect."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from octdx_flows.disclosure import artifact_key, as_code, tenths_done


@given(st.text("ab `*_[]()<>!#|\\\n&", min_size=1).filter(str.strip))
@example("![x](y) <img src=x> ``` \n\n# title")
def test_text_stays_text_in_markdown(text):
    _, paragraph, _ = MarkdownIt().parse(as_code(text))
    assert [(part.type, part.content) for part in paragraph.children] == [("code_inline", " ".join(text.split()))]


def test_every_cohort_has_its_own_valid_key():
    names = ["study a", "study_a", "study.a", "study-a", "开滦", "北京", "Köln", "2027"]
    keys = {artifact_key("summary", name) for name in names}
    assert len(keys) == len(names) and all(re.fullmatch("[a-z0-9-]+", key) for key in keys)


@pytest.mark.parametrize(("totals", "shown"), [(range(1, 10), {0, 10}), (range(10, 200), set(range(11)))])
def test_progress_looks_the_same_whatever_the_total(totals, shown):
    assert all({tenths_done(done, total) for done in range(total + 1)} == shown for total in totals)
