import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import url_changes
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.support.tools import tool

pytestmark = pytest.mark.browser

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium", "chromium-browser", "google-chrome")
    for flag in [*QUIET.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(tool("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(chromium, url):
    chromium.set_window_size(1100, 900)
    chromium.get(url)
    yield chromium
    assert chromium.get_log("browser") == []


def texts(page, selector):
    return [element.text for element in page.find_elements(By.CSS_SELECTOR, selector)]


def click(page, selector, containing=""):
    before = page.current_url
    found = page.find_elements(By.CSS_SELECTOR, selector)
    next(element for element in found if containing in element.text).click()
    WebDriverWait(page, 30).until(url_changes(before))


def test_exceptions_then_promotions_then_the_order_with_nothing_fetched(page):
    first, second, third, *_ = texts(page, "h2")
    assert first == "Orders that need a look" and second.startswith("Running promotions")
    assert third.startswith("Strawberries in store s")
    assert "discount at 2.00 · day 2" in texts(page, "#promotions tbody tr")[0]
    for mark in ("columns", "band", "line", "step", "dots"):
        drawn = page.find_elements(By.CSS_SELECTOR, f"#order .{mark}-mark")
        assert max(path.size["width"] for path in drawn) > 300
    assert page.execute_script("return performance.getEntriesByType('resource')") == []


def test_an_exception_leads_to_its_order_and_its_name_stays_text(page):
    click(page, "#look tbody a", "Fish")
    assert '<b id="bold">Fish & "chips"</b>' in texts(page, "#order h2")[0]
    assert page.find_elements(By.ID, "bold") == []
    assert "The stock is unknown" in texts(page, "#order .reason")[0]


def test_narrowing_by_reason_and_by_store(page):
    click(page, ".reasons a", "not in the catalog")
    assert set(texts(page, "#look .name")) == {"MILK"}
    Select(page.find_element(By.NAME, "store")).select_by_visible_text("<t>")
    click(page, "header button")
    assert texts(page, "h1") == ["Store <t>"]
    assert texts(page, "#promotions .note") == ["No promotion is running."]


def test_finding_an_item_by_part_of_its_name(page):
    page.find_element(By.NAME, "item").send_keys("CHIPS")
    click(page, "#order button")
    assert "Fish" in texts(page, "#order h2")[0]


def test_a_phone_needs_no_sideways_scrolling(page):
    size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    overflow = page.execute_script("return document.documentElement.scrollWidth - innerWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert overflow <= 0
