"""The report in Chromium, opened as a file."""

import functools
import shutil
from dataclasses import replace

import pytest

from autotune.report.html import render_report
from tests.report import studies
from tests.report.studies import PRESETS, STATES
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
    const cut = node.matches("th, td, p, pre, li, dd, input") && node.scrollWidth > node.clientWidth + 1;
    return box.left < frame.left - 1 || box.right > frame.right + 1 || cut;
  };
  const nodes = [...document.querySelectorAll("body :not(svg *), svg text")];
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
    context = browser.new_context(viewport={"width": 1400, "height": 900}, offline=True)
    trouble = []

    def open_file(path):
        page, address = context.new_page(), path.as_uri()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_file
    context.close()
    assert trouble == []


def report(study):
    path = study.path / "report.html"
    path.write_text(render_report(study, PRESETS), encoding="utf-8")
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


@pytest.mark.parametrize("state", STATES)
def test_nothing_overflows_and_charts_are_legible_from_a_phone_to_a_desktop(visit, drawn, state):
    assert_fits(visit(drawn(state)))


@pytest.mark.parametrize("swept", ["predicted", "august", "batch_timed", "all_failed", "hostile"])
def test_nothing_overflows_in_the_report_of_a_real_sweep(visit, request, swept):
    assert_fits(visit(request.getfixturevalue(swept) / "report.html"))


@pytest.mark.parametrize("swept", ["predicted", "august", "batch_timed"])
def test_the_first_screen_holds_the_verdict_the_picks_and_the_preset(visit, request, swept):
    page = visit(request.getfixturevalue(swept) / "report.html")
    for selector in (".verdict", ".provenance", "#comparison", "#alerts", ".preset:visible .copy"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= 900, selector
    frame, settings = (
        page.locator(f".preset:visible {part}").first.bounding_box() for part in ("pre", ".export")
    )
    assert 0 <= settings["y"] - frame["y"] < 20


def test_in_a_real_report_the_rate_the_sorting_and_the_copy_agree_with_the_commands(visit, predicted):
    page = visit(predicted / "report.html")
    page.fill("#rate", "250")
    plan = autotune(
        "plan", predicted, "--request-rate", 250, "--ttft-p99", "2s", "--tpot-p99", "100ms", "--json"
    )
    cards = int(page.inner_text("#capacity-table .chosen [data-slot=cards] .value"))
    assert cards == plan.json["cards_with_spares"] > 8
    assert f"needs {cards} cards" in page.inner_text("#verdict .answer")

    page.get_by_role("button", name="Show all").click()
    page.locator("#trial-table").get_by_role("button", name="Buckets").click()
    buckets = [
        int(text.replace(",", "")) for text in page.locator("#trial-table td:nth-child(6)").all_inner_texts()
    ]
    assert buckets == sorted(buckets) and len(set(buckets)) > 20

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".preset:visible .copy").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == autotune("export", predicted).stdout


def test_a_printout_cuts_nothing_off_the_preset(visit, predicted):
    page = visit(predicted / "report.html")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator(".preset:visible pre").evaluate("(pre) => pre.scrollHeight <= pre.clientHeight")


@pytest.mark.parametrize(("rate", "price"), [(0.3, None), (4.68, 2.5), (137, 1.57), (20000, 0)])
def test_the_rate_control_gives_what_a_plan_for_that_rate_gives(visit, drawn, tmp_path, rate, price):
    study = studies.finished(tmp_path)
    priced = tuple(config.but(card_price=price) for config in study.capacity.configs)
    planned = replace(study, capacity=study.capacity.but(request_rate=rate, configs=priced))
    page, expected = visit(drawn("predicted")), visit(report(planned))

    def figures(page):
        return page.locator("#capacity-table, .answer").all_inner_texts()

    assert figures(page) != figures(expected)
    page.fill("#rate", str(rate))
    page.fill("#price", "" if price is None else str(price))
    assert figures(page) == figures(expected)


def test_a_rate_that_makes_no_sense_is_refused_and_the_figures_stay(visit, drawn):
    page = visit(drawn("predicted"))
    before = page.inner_text("#capacity-table")
    for entry in ("", "0", "-3", "1e30"):
        page.fill("#rate", entry)
        assert "Enter a rate above 0" in page.locator("#control-error:visible").inner_text()
        assert page.inner_text("#capacity-table") == before
    page.fill("#rate", "20")
    assert page.is_hidden("#control-error")


@pytest.mark.parametrize("width", [390, 1400])
def test_trials_sort_by_value_in_both_directions_with_the_unknown_last(visit, drawn, width):
    page = visit(drawn("measured"))
    page.set_viewport_size({"width": width, "height": 900})
    ascending = ["45 s", "62 s", "118 s", "5 min 00 s", "5 min 30 s", "6 min 50 s"]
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


def test_the_chosen_preset_is_copied_whole(visit, drawn):
    page = visit(drawn("predicted"))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".tabs").get_by_role("button", name="ranges").click()
    page.locator(".preset:visible .copy").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == PRESETS["ranges"]


def test_a_very_large_study_makes_a_small_file(visit, tmp_path):
    study = studies.finished(tmp_path, size=10_000)
    path = report(study)
    assert path.stat().st_size < 2_000_000
    assert "first 600 of 10,006 rows" in visit(path).inner_text("#trials .lead")
