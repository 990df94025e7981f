"""The page as a process, and as an application that a test calls without a socket."""

import html
import re
import subprocess
from contextlib import contextmanager

from starlette.testclient import TestClient

from shelfcast.streams.web.access import Access
from shelfcast.streams.web.app import build_app
from shelfcast.streams.web.source import Source
from tests.support.service import COMMAND


@contextmanager
def serving(*arguments):
    """Yields the address, without its last slash. The server must end on SIGTERM."""
    command = [*COMMAND, "web", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1].rstrip("/")
            server.terminate()
            server.wait(60)
        finally:
            server.kill()


def client(folder, peer="127.0.0.1", **access):
    app = build_app(Source(folder), Access.of(**access))
    return TestClient(app, "http://localhost", client=(peer, 50_000))


def words(response):
    """The page's text, without markup or the glossary."""
    main = response.text.partition("<main>")[2].partition("<details")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def names(response):
    """The links in the first column of the page's lists."""
    found = re.findall(r'<td class="name"><a href="[^"]*">([^<]*)</a>', response.text)
    return [html.unescape(name) for name in found]


def form_on(response, kind="decide"):
    """The values of the first such form."""
    form = response.text.partition(f'<form class="{kind}"')[2].partition("</form>")[0]
    pairs = re.findall(r'<input type="\w+" name="(\w+)" value="([^"]*)"', form)
    return {name: html.unescape(value) for name, value in pairs}
