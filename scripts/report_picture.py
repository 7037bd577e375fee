"""Takes the README's picture of the report from a results file. It needs chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from parity.libtorch.traps.entries import entries
from parity.report.html import render_page
from parity.report.results_file import read_results

results, picture = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    (file := Path(folder) / "report.html").write_text(
        render_page([read_results(results)], entries()), "utf-8"
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_context(offline=True, viewport={"width": 1400, "height": 760}).new_page()
    page.goto(f"{file.as_uri()}#step-lr-late")
    page.screenshot(path=picture)
