"""Chromium, for the tests marked `browser`. conftest.py offers these fixtures to every test."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

WIDE, NARROW = 1280, 390


@pytest.fixture(scope="module")
def chromium():
    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """A new tab. The test fails if its page throws an error or logs one, as it does when its policy blocks a load."""
    page, errors = chromium.new_page(viewport={"width": WIDE, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    yield page
    page.close()
    assert errors == []
