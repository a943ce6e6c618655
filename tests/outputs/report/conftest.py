"""Fixtures that open reports in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import cenpois_spatial as cp

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
MOBILE_OPTIONS = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs chromium on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium has no sandbox for root.
    # The scope is the package, so that Playwright's event loop ends before other tests start their own.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=CHROMIUM_ARGUMENTS, chromium_sandbox=not is_root
        )


@pytest.fixture(scope="package")
def browser_pages(browser):
    """One offline page for each type of device."""
    return {
        "desktop": browser.new_page(offline=True),
        "mobile": browser.new_page(offline=True, **MOBILE_OPTIONS),
    }


@pytest.fixture(scope="package")
def national_fit(fit_counties):
    return fit_counties(None, cp.simulate_counties())


@pytest.fixture(scope="package")
def get_report_path(tmp_path_factory):
    """A function that returns the path of a fit's report, which it writes once for each `forecast`."""
    directory, paths = tmp_path_factory.mktemp("reports"), {}

    def get_cached_path(fit, forecast=0):
        if (fit, forecast) not in paths:
            paths[fit, forecast] = fit.report(directory / f"{len(paths)}.html", forecast=forecast)
        return paths[fit, forecast]

    return get_cached_path


@pytest.fixture
def get_blank_page(browser_pages):
    """A function that returns a blank page. A script error or a network request then fails the test."""
    violations = []

    def record_violation(event):
        if not getattr(event, "url", "").startswith(("file:", "blob:", "data:")):
            violations.append(event)

    def reset_page(device="desktop"):
        browser_pages[device].goto("about:blank")
        return browser_pages[device]

    subscriptions = [(page, name) for page in browser_pages.values() for name in ("pageerror", "request")]
    for page, event_name in subscriptions:
        page.on(event_name, record_violation)
    yield reset_page
    for page, event_name in subscriptions:
        page.remove_listener(event_name, record_violation)
    assert not violations


@pytest.fixture
def open_report(get_blank_page, get_report_path):
    """A function that returns a page with a fit's report, after its script has run."""

    def load_report(fit, fragment="", device="desktop", forecast=0):
        page = get_blank_page(device)
        page.goto(get_report_path(fit, forecast).as_uri() + fragment)
        page.wait_for_selector("#card > *, body:not(:has(#card)) svg", state="attached")
        return page

    return load_report
