"""A run's report: what it says, what it must not say, and how a browser takes it."""

import json
import os
import re
import shutil

import pytest

import octdx
from tests.cohorts import cohort, simulated
from tests.running import score, succeed, write

HOSTILE = "<img src=x onerror=console.error(1)>{{ 1 }}"


def report_of(summary):
    return summary.report.read().decode()


def test_the_report_rounds_counts_and_names_no_small_group(model, scans, tmp_path, output):
    scans = scans.assign(site=["Quennell's home"] * 8 + [HOSTILE] * 192, quality=[3] * 3 + [30] * 197)
    page = report_of(score(write(scans, tmp_path / "Quennell.csv"), model, output))
    assert "200 read: 195 used, and &lt;5 rejected" in page
    assert "&lt;img src=x onerror=console.error(1)&gt;{{ 1 }}" in page and "<img" not in page
    assert "Quennell" not in page and not any(person in page for person in scans.person_id)
    assert all(int(count.replace(",", "")) % 5 == 0 for count in re.findall(r"</td>\s*<td>([\d,]+)</td>", page))


def test_a_night_names_the_device_that_began_to_read_low(model, tmp_path, output):
    eyes = cohort(900, seed=4, form="sectors").assign(site="North", label=None)
    write(eyes[:1400].assign(exam_date="2026-12-01"), tmp_path / "in/first.csv")
    assert not score(tmp_path / "in", model, output).warnings
    tonight = eyes[1400:].assign(exam_date="2026-12-02")
    tonight.update(tonight.filter(like="rnfl_") - 5)
    write(tonight, tmp_path / "in/second.csv")
    summary = score(tmp_path / "in", model, output)
    moved, drift = summary.warnings
    assert "Site 'North' has moved" in moved
    assert "Drift at site 'North' since 2026-12-02" in drift and "since 2026-12-02" in report_of(summary)


@pytest.mark.slow
def test_every_page_opens_in_a_browser_without_a_request_or_an_error(profile_model, tmp_path, output):
    if not shutil.which("chromium") and not os.environ.get("OCTDX_REQUIRE_PROGRAMS"):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    eyes = cohort(1500, seed=2, prevalence_scale=4).replace("Eastfield", HOSTILE)
    models = {"glaucoma": profile_model} | {
        name: octdx.fit(name, simulated(name, 120, 1)) for name in ("ms", "keratoconus")
    }
    cohorts = {"glaucoma": eyes, "ms": simulated("ms", 400), "keratoconus": simulated("keratoconus", 400)}
    pages = {}
    for name, frame in cohorts.items():
        models[name].save(tmp_path / name)
        file = write(frame, tmp_path / f"{name}.parquet")
        pages[score(file, tmp_path / name, output, name=name).report.path] = True
        pages[tmp_path / name / "card.html"] = False
        explanation = tmp_path / f"{name}.html"
        succeed("explain", file, "--model", tmp_path / name, "--person", frame.person_id[0], "--output", explanation)
        pages[explanation] = name == "glaucoma"
    empty = score(write(eyes[:9].assign(quality=1), tmp_path / "empty.parquet"), tmp_path / "glaucoma", output)
    pages[empty.report.path] = False

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    for argument in ["--headless", *quiet, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:

        def visit(page, width):
            browser.execute_cdp_cmd(
                "Emulation.setDeviceMetricsOverride",
                {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False},
            )
            browser.get_log("performance")
            browser.get(f"file://{page}")
            events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
            urls = {
                each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"
            }
            return {url for url in urls if not url.startswith("data:")} - {f"file://{page}"}, browser.get_log("browser")

        for page, has_plots in pages.items():
            for width in (1280, 360):
                assert visit(page, width) == (set(), []), page
                assert browser.execute_script("return document.documentElement.scrollWidth") <= width, page
                drawn = browser.execute_script(
                    "return [...document.querySelectorAll('path.line')].map(p => p.getBBox().width)"
                )
                assert any(drawn) == has_plots, page

        (faulty := tmp_path / "faulty.html").write_text(HOSTILE)  # a page that this test must not pass
        requests, errors = visit(faulty, 360)
        assert requests == {f"file://{tmp_path}/x"} and errors
