"""The report in Chromium, opened as a file."""

import functools
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.report.html import render_report
from tests.report import studies
from tests.report.page import parse
from tests.report.studies import STATES
from tests.support import autotune

pytestmark = pytest.mark.slow

# Without these, Chromium contacts its maker's hosts at every start.
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
OVERFLOWING = """() => {
  const spills = (node) => {
    const box = node.getBoundingClientRect();
    if (!box.width) return false;
    const frame = (node.tagName === "text" ? node.closest("svg") : document.body).getBoundingClientRect();
    const boxed = node.matches("th, td, p, pre:not(.file pre), li, dd, input");
    const cut = boxed && node.scrollWidth > node.clientWidth + 1;
    return box.left < frame.left - 1 || box.right > frame.right + 1 || cut;
  };
  const nodes = [...document.querySelectorAll("body :not(svg *, .file pre *), svg text")];
  return nodes.filter(spills).map((node) => node.outerHTML.slice(0, 120));
}"""
SMALLEST_CHART_TEXT = """() => Math.min(99, ...[...document.querySelectorAll(".plot text")].map(
  (text) => parseFloat(getComputedStyle(text).fontSize) * text.closest("svg").getScreenCTM().a))"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=list(QUIET))
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a report. Afterwards, no page may have logged, failed, raised a dialog or fetched anything."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, offline=True, has_touch=True)
    trouble = []

    def open_file(path):
        page, address = context.new_page(), path.as_uri()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: (
                request.url == address or request.url.startswith("blob:") or trouble.append(request.url)
            ),
        )
        page.goto(address)
        return page

    yield open_file
    context.close()
    assert trouble == []


def report(study):
    path = study.path / "report.html"
    path.write_text(render_report(study), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The report of a made-up study, by its state. Each is drawn once."""
    return functools.cache(lambda state: report(STATES[state](tmp_path_factory.mktemp(state))))


def assert_fits(page):
    page.evaluate("document.querySelectorAll('details').forEach((details) => details.open = true)")
    for width in (390, 768, 900, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(OVERFLOWING) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(SMALLEST_CHART_TEXT) >= 10, width


@pytest.mark.parametrize("state", ["predicted", "hostile", "running", "only-failures"])
def test_nothing_overflows_and_charts_are_legible_from_a_phone_to_a_desktop(visit, drawn, state):
    assert_fits(visit(drawn(state)))


@pytest.mark.parametrize("swept", ["predicted", "batch_timed", "hostile"])
def test_nothing_overflows_in_the_report_of_a_real_sweep(visit, request, swept):
    assert_fits(visit(request.getfixturevalue(swept) / "report.html"))


@pytest.mark.parametrize("swept", ["predicted", "batch_timed"])
def test_the_first_screen_holds_the_action_the_gain_the_risks_and_the_next_command(visit, request, swept):
    page = visit(request.getfixturevalue(swept) / "report.html")
    for selector in (".action", ".tiles", ".provenance", "#risks", "#steps"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= 900, selector


def test_the_plan_command_follows_the_fields_and_gives_the_pages_figures(visit, predicted, monkeypatch):
    monkeypatch.chdir(predicted.parent)
    page = visit(predicted / "report.html")
    page.fill("#rate", "0,25k")
    page.fill("#price", "2,10")
    plan = autotune(*shlex.split(page.inner_text("#plan-command pre"))[1:], "--json").json
    assert plan["request_rate"] == 250 and plan["cards_with_spares"] > 8
    cards, cost = page.locator(".figure b").all_inner_texts()[:2]
    assert (cards, cost) == (f"{plan['cards_with_spares']} cards", f"{plan['cost_per_hour'] * 730:,.0f}")


def test_a_preset_is_copied_and_downloaded_as_export_prints_it(visit, predicted):
    page = visit(predicted / "report.html")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".tabs").get_by_role("button", name="ranges").click()
    page.locator("[data-form=compose]:visible summary").click()
    printed = autotune("export", predicted, "--pick", "ranges", "--format", "compose").stdout
    page.locator(".file .copy:visible").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == printed
    with page.expect_download() as download:
        page.locator("[data-download]:visible").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("compose.yaml", printed)


def test_a_printout_is_light_legible_and_cuts_nothing_off(visit, predicted):
    page = visit(predicted / "report.html")
    style = "(node, name) => getComputedStyle(node)[name]"
    page.emulate_media(color_scheme="dark")
    assert page.locator("body").evaluate(style, "backgroundColor") != "rgb(255, 255, 255)"
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.locator("body").evaluate(style, "backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate(OVERFLOWING) == []
    preset = page.locator(".file pre:visible")
    assert preset.evaluate(
        "(pre) => pre.scrollHeight <= pre.clientHeight && pre.scrollWidth <= pre.clientWidth"
    )
    assert float(preset.evaluate(style, "fontSize").removesuffix("px")) >= 10.6  # 8 pt
    assert page.locator("#trial-table thead").evaluate(style, "display") == "table-header-group"


def figures(page):
    return page.locator("[data-slot]:not([data-slot^=spares-more])").all_text_contents()


def test_every_figure_follows_the_fields_as_a_plan_for_them_gives_it(visit, drawn):
    study, page = studies.finished(Path()), visit(drawn("predicted"))
    for rate, price in [(0.3, None), (4.68, 2.5), (137, 1.57), (1234.5, None), (20000, 0)]:
        priced = tuple(config.but(card_price=price) for config in study.capacity.configs)
        planned = replace(study, capacity=study.capacity.but(request_rate=rate, configs=priced))
        slots = [node for node in parse(render_report(planned)).all() if "data-slot" in node.attributes]
        slots = [node for node in slots if not node.attributes["data-slot"].startswith("spares-more")]
        assert figures(page) != [node.raw_text for node in slots]
        page.fill("#rate", str(rate))
        page.fill("#price", "" if price is None else str(price))
        assert figures(page) == [node.raw_text for node in slots]


def test_a_typed_number_is_read_rightly_or_refused_beside_its_field(visit, drawn):
    page = visit(drawn("predicted"))
    read = {"2,10": 2.1, "2k": 2000, "1,5 K": 1500, "1 200": 1200, "10,000": 10000, "1.234,5": 1234.5}
    read |= {"1,234.5": 1234.5, "1,234,567": 1234567, "0,125": 0.125, ".5": 0.5, " 1e3 ": 1000, "1'000": 1000}
    for field, flag in (("rate", "--request-rate"), ("price", "--card-price")):
        for typed, value in read.items():
            page.fill(f"#{field}", typed)
            words = page.inner_text("#plan-command pre").split()
            assert float(words[words.index(flag) + 1]) == value, typed
            assert page.inner_text(f"#{field}-note") == f"Read as {value}."
        refused = ["1,200", "abc", "2m", "1 2", "1.2.3", "1,2,3", "-3", "1e30", ".", "0x10", "5 cards"]
        for typed in refused + ["", "0"] * (field == "rate"):
            page.fill(f"#{field}", typed)
            assert page.get_attribute(f"#{field}", "aria-invalid") == "true", typed
            assert page.inner_text(f"#{field}-note") and page.is_hidden("#plan-command")
            assert not any(map(str.isdigit, "".join(figures(page))))
        page.fill(f"#{field}", "20")
    page.fill("#price", "\N{EURO SIGN}2,10")
    page.hover("#price")
    page.mouse.wheel(0, 100)
    assert page.inner_text("#plan-command pre").endswith("--card-price 2.1")


def test_a_point_shows_its_values_on_hover_focus_and_touch_and_leads_to_its_row(visit, drawn):
    page = visit(drawn("predicted"))
    baseline, pick, fastest = (page.locator(f'.point[href="#config-{row}"]').first for row in range(3))
    pick.hover()
    assert page.inner_text("#tip").startswith("recommended\nThroughput: 4,210 tokens/s (predicted)")
    baseline.focus()
    assert page.inner_text("#tip").startswith("baseline")
    fastest.tap()
    assert page.inner_text("#tip").startswith("fastest-start") and not page.locator("tr:target").count()
    fastest.tap()
    assert page.inner_text("tr:target").startswith("fastest-start")
    page.locator('.point[href="#row-30"], .point[href="#row-31"]').first.press("Enter")
    assert page.locator("#trial-table tr:target").is_visible()


def test_without_scripts_every_pick_and_figure_can_be_read(browser, drawn):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto(drawn("predicted").as_uri())
        assert page.locator(".figure b").first.inner_text() == "6 cards"
        page.locator("[data-pick=ranges] [data-form=kubernetes] summary").click()
        assert "kind: Deployment" in page.inner_text("[data-pick=ranges] [data-form=kubernetes]")
        assert not page.locator("button:visible").count()


@pytest.mark.parametrize("width", [390, 1400])
def test_trials_sort_by_value_in_both_directions_with_the_unknown_last(visit, drawn, width):
    page = visit(drawn("measured"))
    page.set_viewport_size({"width": width, "height": 900})
    ascending = ["0 min 45 s", "1 min 02 s", "1 min 58 s", "5 min 00 s", "5 min 30 s", "6 min 50 s"]
    for order in (ascending, ascending[::-1]):
        page.locator("#trial-table").get_by_role("button", name="Warm-up").click()
        assert page.locator("#trial-table td:nth-child(4)").all_inner_texts() == [*order, "unknown"]


def test_a_long_table_sorts_all_its_rows_and_shows_them_on_request(visit, drawn, tmp_path):
    study = studies.finished(tmp_path)
    page = visit(drawn("predicted"))
    page.locator("#trial-table").get_by_role("button", name="Throughput").press("Enter")
    slowest = min(point.output_tokens_per_second for point in study.outcome.screened)
    assert page.locator("#trial-table td:nth-child(3):visible").first.inner_text() == f"{slowest:,.0f}"
    assert page.locator("#trial-table tbody tr:visible").count() == 12
    page.get_by_role("button", name="Show all").click()
    assert page.locator("#trial-table tbody tr:visible").count() == 66


def test_a_very_large_study_makes_a_small_file(visit, tmp_path):
    study = studies.finished(tmp_path, size=10_000)
    path = report(study)
    assert path.stat().st_size < 2_000_000
    assert "first 300 of 10,006 rows" in visit(path).inner_text("#trials .lead")
