"""The report, in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from parity.core.model.result import Cause, Difference, Layer, Result, Run
from parity.libtorch.traps.entries import entries
from parity.report.html import render_page
from parity.report.results_file import result_from

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- ${data} & é"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def result(api, status, device="cpu", **fields):
    return Result(
        f"test_{api}", api, device, status, **{"samples": 2, "proving_samples": 2, **fields}
    )


wrong = Difference(
    "input_grad", MARKUP, MARKUP, MARKUP, cpp_call=MARKUP, cause=Cause("id", "silent", MARKUP)
)
layers = (
    Layer("", "Net", "differs", 0.1, 2),
    Layer("a", "Linear", "agrees", 0.0, 0),
    Layer(MARKUP, "GELU", "first", 0.01, 1),
)
RESULTS = (
    result(MARKUP, "differ", differences=(wrong,), layers=layers, notes=(MARKUP,)),
    result("right", "agree"),
    result("right", "agree", "cuda"),
    result("cpu_only", "agree", aspects=("output", "input_grad")),
    result("unbuilt", "build_error", message=MARKUP),
    result("unproven", "agree", proving_samples=0),
)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        problems = []

        def open_page(results):
            file = tmp_path_factory.mktemp("page") / "report.html"
            file.write_text(render_page([Run("2.13.0", tuple(results))], entries()), "utf-8")
            page = browser.new_context(offline=True).new_page()
            page.on("pageerror", problems.append)
            page.on(
                "request",
                lambda request: request.url == file.as_uri() or problems.append(request.url),
            )
            page.goto(file.as_uri())
            return page

        yield open_page
        browser.close()
        assert not problems


def row(page, api):
    return page.locator("tbody tr", has=page.get_by_role("rowheader", name=api, exact=True))


def test_markup_stays_text(show):
    page = show(RESULTS)
    row(page, MARKUP).click()
    assert page.locator("#details h2").inner_text() == MARKUP
    assert page.locator(".calls pre").all_inner_texts() == [MARKUP, MARKUP]
    assert (page.title(), page.locator("img").count()) == ("torch-parity report", 0)
    assert page.locator("svg rect.first").count() == 1


def test_what_was_not_checked_or_built_looks_like_neither_verdict(show):
    page = show(RESULTS)
    assert row(page, "cpu_only").locator("td").all_inner_texts() == [
        "✓",
        "✓",
        "",
        "",
        "",
        "",
        "",
        "not checked",
    ]
    assert row(page, "unproven").locator("td").first.inner_text() == "not checked"
    assert row(page, "unbuilt").locator("td").first.inner_text() == "build failed"
    style = "cell => getComputedStyle(cell).background"
    assert (
        len(
            {
                page.locator(f"td.{kind}").first.evaluate(style)
                for kind in ("agree", "differ", "broken", "unchecked")
            }
        )
        == 4
    )
    assert page.locator("#totals .agree").inner_text() == "1 agrees"


def test_search_and_filters(show):
    page = show(RESULTS)
    apis = page.locator("tbody th").all_inner_texts
    page.fill("#search", "UN")
    assert set(apis()) >= {"unbuilt", "unproven"} and "right" not in apis()
    page.fill("#search", "")
    page.select_option("#aspect", "input_grad")
    assert apis() == [MARKUP]
    page.select_option("#aspect", "")
    page.select_option("#device", "cpu")
    page.click("#totals .agree")
    assert set(apis()) == {"right", "cpu_only"}


def test_a_real_schedule_gets_both_curves(show, checks):
    page = show([result_from(checks.cases["curve"])])
    page.locator("tbody tr").click()
    python, cpp = (
        page.locator(f"polyline.{side}").get_attribute("points").split()
        for side in ("python", "cpp")
    )
    assert len(python) == len(cpp) == 4 and python != cpp


def test_many_results_are_shown_a_part_at_a_time(show):
    page = show(replace(RESULTS[1], api=f"api{n}", id=str(n)) for n in range(4000))
    assert page.locator("tbody tr").count() == 300
    page.fill("#search", "api3999")
    assert page.locator("tbody th").all_inner_texts() == ["api3999"]


def test_it_opens_on_the_worst_cause_and_links_to_each_entry(show):
    def differing(api, cause, **fields):
        found = Difference("output", "", "differs", cause=entries()[cause].cause, **fields)
        return result(api, "differ", differences=(found,))

    page = show(
        [differing("Adam", "optimizer-reload-tied", is_fatal=True), differing("Z", "step-lr-late")]
    )
    assert page.locator("tbody th").all_inner_texts() == ["Z", "Adam"]
    assert page.locator("td.crash").count() == 0
    page.locator("#details a").first.click()
    expect(page.locator("#details > pre")).to_have_text("scheduler.step();")
    page.select_option("#severity", "low")
    assert page.locator("tbody th").all_inner_texts() == ["Adam"]
