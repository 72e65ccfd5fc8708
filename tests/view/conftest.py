import os
import shutil

import pytest

from plait.view.schedule import render


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running, which other tests would meet."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(viewport={"width": 1280, "height": 720})
    tab.set_default_timeout(60_000)
    return tab


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page of drawings. It may log no error, open no dialog and request nothing else."""
    path, surprises = tmp_path / "page.html", []
    listeners = {
        "console": lambda message: surprises.append(message.text),
        "pageerror": lambda error: surprises.append(error.stack),
        "dialog": lambda dialog: surprises.append(dialog.message) or dialog.dismiss(),
        "request": lambda request: request.url == path.as_uri() or surprises.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(*drawings):
        path.write_text(render(drawings), "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield show
    tab.evaluate("new Promise(requestAnimationFrame)")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert surprises == []
