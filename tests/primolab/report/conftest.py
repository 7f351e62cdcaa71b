import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def open_report():
    """Opens a folder's report; gives the `page`, its `errors` and its other `requests`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")

    def open_(folder, **device):
        page = browser.new_page(offline=True, **device)
        page.set_default_timeout(120_000)
        seen = SimpleNamespace(page=page, errors=[], requests=[])
        address = (folder / "report.html").as_uri()
        page.on("console", lambda said: said.type == "error" and seen.errors.append(said.text))
        page.on("pageerror", lambda error: seen.errors.append(error))
        page.on(
            "request",
            lambda request: (
                request.url.startswith((address, "data:", "blob:"))
                or seen.requests.append(request.url)
            ),
        )
        page.goto(address)
        page.wait_for_selector("body.drawn")
        return seen

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield open_
        browser.close()
