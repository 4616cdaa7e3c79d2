"""Headless Chromium, found on the PATH."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextmanager
def tab(browser, **options):
    """A page whose script errors and breaches of its content policy fail the test."""
    problems = []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(viewport={"width": 1360, "height": 820}, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", note)
        yield page
    assert not problems
