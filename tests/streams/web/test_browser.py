import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from shelfcast.models.offline.reports.charts import Series, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Page
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.events import event, sale, write_events
from tests.support.examples import order_placer
from tests.support.kafka import wait_for
from tests.support.service import shelfcast
from tests.support.tools import tool
from tests.support.web import serving

pytestmark = pytest.mark.browser

DESKTOP, PHONE = 1100, 390
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)
TEXTS = """
return [...document.querySelectorAll(arguments[0])].map(e => e.innerText ?? e.textContent)
"""
OFF_SCREEN = """
return [...document.querySelectorAll('header *, main :is(td, p, input, button, .chart, .ytick)')]
  .filter(e => e.getBoundingClientRect().left < 0 || e.getBoundingClientRect().right > innerWidth)
  .map(e => e.outerHTML.slice(0, 80))
"""


class Browser:
    """Every page that it reaches must fit the window, and log no error."""

    def __init__(self, driver):
        self.driver = driver

    def resize(self, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        return self

    def open(self, url):
        self.driver.get(url)
        self._check()

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.driver.execute_script(TEXTS, selector)]

    def type(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def click(self, selector, containing=""):
        """Waits for the page that the click leads to."""
        self.driver.execute_script("window.isOld = true")
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        next(element for element in found if containing in element.text).click()
        is_new = "return !window.isOld && document.readyState == 'complete'"
        WebDriverWait(self.driver, 60, 0.05).until(lambda driver: driver.execute_script(is_new))
        self._check()

    def choose_store(self, store):
        Select(self.find("#store select")).select_by_visible_text(store)
        self.click("#store button")

    def _check(self):
        assert self.driver.execute_script(OFF_SCREEN) == []
        assert self.driver.get_log("browser") == []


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
def browser(chromium):
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    return Browser(chromium).resize(DESKTOP)


@pytest.fixture(params=[DESKTOP, PHONE])
def page(browser, request):
    return browser.resize(request.param)


@pytest.fixture(scope="module")
def url(folder):
    with serving("--db", folder) as address:
        yield address


def test_a_promotion_leads_to_charts_with_axes_and_true_dates_and_nothing_from_elsewhere(page, url):
    page.open(url)
    assert "old" in page.texts("#stale")[0] and page.texts(".good") == []
    assert "discount at 2.00 · day 2" in page.texts("#promotions tbody tr")[0]
    page.click("#promotions tbody a")
    assert (
        page.texts("#charts .ytick text")[0] == "0"
        and "Mar" in page.texts("#charts .xtick text")[0]
    )
    # The price fell on Sunday 16 March.
    page.driver.execute_script(
        "const price = document.querySelectorAll('.chart')[1];"
        "Plotly.Fx.hover(price, {xval: Date.UTC(2025, 2, 16)})"
    )
    tip = wait_for(lambda: " ".join(page.texts(".hoverlayer text")), "the tooltip")
    assert "Sun 16 Mar 2025" in tip and "2.00" in tip
    fetched = page.driver.execute_script("return performance.getEntriesByType('resource')")
    assert [each["name"].partition("?")[0] for each in fetched] == [f"{url}/charts.js"]


def test_narrowing_by_reason_and_by_store_where_names_stay_text(page, url):
    page.open(url)
    assert any('<b id="bold">Fish & "chips"</b>' in name for name in page.texts("#look .name"))
    assert page.texts("#bold") == []
    page.click(".chips a", "not in the catalog")
    assert set(page.texts("#look .name a")) == {"MILK"}
    page.choose_store("<t>")
    assert page.texts("h1") == ["Store <t>"]
    assert page.texts("#promotions .note") == ["No promotion is running."]
    for section in ("Stock", "Feeds", "Alerts", "Results"):
        page.click("nav a", section)
    assert "Sold while in stock" in page.texts("dt")
    page.find("#terms summary").click()
    assert "four days in five" in page.texts("#terms")[0]


def test_a_mornings_work(page, morning):
    with serving("--db", morning, "--write") as url:
        page.open(f"{url}/?store=s")
        assert page.texts("#look .name a")[:3] == ["Buttermilk", "Éclair", "Milk"]
        assert page.texts("#look .when")[0] == "Mon 10 Mar 12:00 final, in 10 min"
        assert "999" in page.texts("#look .alert")[0]

        page.type("#look [name=cases]", "3")
        page.click("#look button", "Approve")
        page.type("#confirm [name=user]", "Ada")
        page.click("#confirm button")
        assert page.texts("#sent")[0].startswith("Approved. 3 cases for Tue 11 Mar, by Ada.")
        page.click("#look button", "Reject")
        assert page.texts("#look .name a")[0] == "Milk"

        page.type("#find input[name=q]", "MILK")
        page.click("#find button")
        assert page.texts("#found .name") == ["Milk", "Whole milk", "Buttermilk"]
        page.click("#found a")
        assert page.texts("#charts .annotation") == ["▲ 999"]
        page.type(".count [name=quantity]", "20")
        page.click(".count button")
        assert page.texts("h1") == ["Milk in store s draft"]
        page.choose_store("t")
        assert page.texts("h1") == ["Milk in store t draft"]

        page.open(f"{url}/sheet?store=s")
        assert [text.split()[0] for text in page.texts("#sheet .group")] == ["Bakery", "Dairy"]
        assert page.texts("#sheet .status")[:2] == ["draft set by Ada", "approved by Ada"]
        page.click(".links a", "By supplier")
        assert page.texts("#sheet .group")[-1].startswith("farm 1 line")
        page.click("#sheet a", "Whole milk")
        assert page.texts("h1") == ["Whole milk in store s final, on hold"]
        page.find("[name=late]").click()
        page.click(".decide button", "Approve")
        assert page.texts("h1") == ["Whole milk in store s approved"]


def test_the_sheet_prints_without_the_pages_controls(browser, url):
    browser.open(f"{url}/sheet?store=s")
    browser.click(".links a", "Print")
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    printed = browser.find("body").text
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert "Strawberries" in printed and "Delivery on Tue 18 Mar" in printed
    assert "All stores" not in printed and "CSV" not in printed


def test_a_report_draws_its_charts_from_its_one_file(page, tmp_path):
    lines = line_chart([1, 2], [Series("a", [3, 4])])
    Page("Report").add(lines, bar_chart(["<b>x</b>"], {"a": [1]})).write(tmp_path / "report.html")
    page.open((tmp_path / "report.html").as_uri())
    assert "<b>x</b>" in page.texts(".ytick") and len(page.texts(".js-line")) == 1
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture
def clickhouse(kafka_settings, tmp_path, monkeypatch):
    with ClickHouseServer(tmp_path / "clickhouse") as server:
        monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", server.url)
        yield


@pytest.mark.kafka
def test_settling_on_a_service_that_is_live_and_then_stopped(
    browser, kafka_settings, clickhouse, workers, tmp_path
):
    # The last sale is before a cutoff that has passed, so going live issues held finals.
    now = datetime.now(UTC)
    cutoff, sold_at = now - timedelta(hours=1), (now - timedelta(hours=3)).isoformat()
    items = [event("item", sold_at, item_id=item, order_cutoff=f"{cutoff:%H:%M}") for item in "AB"]
    sales = [sale(sold_at, A=2, B=2) for _ in range(3)]
    shelfcast("send", write_events(tmp_path / "feed.jsonl", items + sales))
    service, day = workers.start(), f"{cutoff + timedelta(1):%Y-%m-%d}"

    def approve(item):
        browser.open(f"{url}/order?store=s&item={item}&delivery={day}")
        browser.type(".decide [name=cases]", "2")
        browser.find("[name=late]").click()
        browser.click(".decide button", "Approve")

    def shows(text):
        browser.driver.refresh()
        return text in browser.texts("main")[0]

    service.wait_ready("sink")
    with order_placer(kafka_settings, tmp_path / "orders.db") as placed:
        assert [line.split(":")[0] for line in placed(2)] == ["review"] * 2
        with serving("--write") as url:
            browser.driver.get(url)
            wait_for(lambda: shows("2 more past the cutoff") and shows("1 of 1"), "live finals")
            assert browser.texts("#stale") == []
            browser.driver.add_cookie({"name": "shelfcast_name", "value": "Ada"})
            approve("A")
            assert placed(1) == [f"placed: s:A:{day}, 2 cases"]
            wait_for(lambda: shows("Approved. 2 cases"), "the outcome")

            assert service.end() == 0
            with Warehouse.open(None, read_only=False) as warehouse:
                warehouse.execute(
                    "INSERT INTO stored_store_health SELECT * EXCEPT stored_at "
                    "REPLACE (as_of - INTERVAL 20 MINUTE AS as_of) FROM store_health"
                )
            browser.resize(PHONE)
            approve("B")
            assert "The service has stopped" in browser.texts("#stale")[0]
            assert browser.texts("#sent")[0].startswith("Sent, but not yet confirmed.")
            workers.start()
            assert placed(1) == [f"placed: s:B:{day}, 2 cases"]
            wait_for(lambda: shows("Approved. 2 cases"), "the outcome after the restart")
    with closing(sqlite3.connect(tmp_path / "orders.db")) as orders:
        assert list(orders.execute("SELECT status FROM purchase_orders")) == [("placed",)] * 2
