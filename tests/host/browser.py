"""A viewer's page in headless Chromium."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def blank_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 900, "height": 700})
        page.set_default_timeout(40_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page


def labels(page, name=r"\w+"):
    return page.get_by_text(re.compile(rf"^{name} [01]\.\d\d$"))


def control(page, label):
    return page.locator(f"xpath=//p[.='{label}']/following::input[1]")


def choose(page, label, option):
    control(page, label).click()
    page.get_by_role("option", name=option, exact=True).click()
