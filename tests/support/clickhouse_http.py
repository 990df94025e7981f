"""A thin HTTP front over chdb, standing in for a ClickHouse server.

    with ClickHouseServer(tmp_path / "server") as server:
        environment = {"SHELFCAST_CLICKHOUSE_URL": server.url}
        server.lose_insert_replies(1)  # the next insert is stored, but never answered
        server.stop()                  # an outage
        server.start()                 # back on the same port, with its data

By hand: python -m tests.support.clickhouse_http DIR --port 18123
"""

import argparse
import base64
import contextlib
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import urllib.request
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?)\s+FORMAT (\w+)\n", re.IGNORECASE)
FORWARDED_SETTINGS = ("readonly", "max_partitions_per_insert_block")
CONFIG = "<clickhouse><users_config>{}</users_config></clickhouse>"
USERS = """<clickhouse>
<profiles><default/></profiles>
<users><default>
  <password/><networks><ip>127.0.0.1</ip></networks><grants><query>{}</query></grants>
</default></users>
</clickhouse>"""


class ClickHouseServer:
    """Runs the front as a process of its own, since chdb holds one folder per process."""

    def __init__(self, directory, *, credentials=None, certificate=None, engine=None, grant=None):
        """`credentials` is "user:password"; `certificate` is a PEM file that includes its key.

        `engine` is the folder of an older chdb, and `grant` a statement with all the user's rights.
        """
        self.port = 0
        self._scheme = "https" if certificate else "http"
        options = {"credentials": credentials, "certificate": certificate}
        options |= {"engine": engine, "grant": grant}
        self._command = [sys.executable, __file__, str(directory)]
        self._command += [f"--{name}={value}" for name, value in options.items() if value]
        self._process = None

    @property
    def url(self):
        return f"{self._scheme}://127.0.0.1:{self.port}"

    def start(self):
        command = [*self._command, "--port", str(self.port)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.port = int(self._process.stdout.readline())
        return self

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def lose_insert_replies(self, count=1):
        """The client repeats an insert once by itself: a count of 2 makes the call fail."""
        self._control(f"/lose-insert-replies?count={count}")

    def fail_inserts(self, status, code=None, count=1):
        """Answers the next inserts with this HTTP status, and with ClickHouse's code if any."""
        self._control(f"/fail-inserts?status={status}&code={code or ''}&count={count}")

    def replies_left_to_lose(self):
        return self._control("/lose-insert-replies")

    def _control(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, data=b"") as response:
            return int(response.read())

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        url = urlsplit(self.path)
        arguments = dict(parse_qsl(url.query, keep_blank_values=True))
        body = self.read_body()
        if url.path == "/ping":
            self.reply(200, b"Ok.\n")
        elif url.path == "/lose-insert-replies":
            self.server.to_lose = int(arguments.get("count", self.server.to_lose))
            self.reply(200, str(self.server.to_lose).encode())
        elif url.path == "/fail-inserts":
            failure = (int(arguments["status"]), arguments["code"])
            self.server.failures += [failure] * int(arguments["count"])
            self.reply(200, b"0")
        elif self.server.authorization not in (None, self.headers["Authorization"]):
            self.fail("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        else:
            self.run(arguments, (arguments.get("query", "") + "\n").encode() + body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def run(self, arguments, request):
        insert = INSERT.match(request)
        parameters = {k[6:]: v for k, v in arguments.items() if k.startswith("param_")}
        if insert and self.server.failures:
            status, code = self.server.failures.pop(0)
            self.reply(status, b"Not now", {"X-ClickHouse-Exception-Code": code} if code else {})
            return
        session = self.shared_session if self.server.shared else self.session
        try:
            with session(arguments, parameters) as query, tempfile.NamedTemporaryFile() as data:
                if insert:
                    data.write(request[insert.end() :])
                    data.flush()
                    into, data_format = insert[1].decode(), insert[2].decode()
                    sql = f"{into} FROM INFILE '{data.name}' FORMAT {data_format}"
                else:
                    sql = request.decode()
                result = query(sql, "TabSeparated").bytes()
        except RuntimeError as error:
            self.fail(str(error))
            return
        if insert and self.server.to_lose > 0:
            self.server.to_lose -= 1
            self.close_connection = True
        else:
            self.reply(200, result)

    @contextlib.contextmanager
    def session(self, arguments, parameters):
        """Like a server, keeps nothing from one request to the next."""
        with self.server.connecting:
            session = self.server.connect()
        try:
            if "database" in arguments:
                session.query(f"USE `{arguments['database']}`")
            for name in FORWARDED_SETTINGS:
                if name in arguments:
                    session.query(f"SET {name} = {int(arguments[name])}")
            yield partial(session.query, params=parameters)
        finally:
            with self.server.connecting:
                session.close()

    @contextlib.contextmanager
    def shared_session(self, arguments, parameters):
        """An older chdb has one session, in which `readonly` could not be turned off again."""
        with self.server.connecting:
            query = self.server.shared.query
            if "database" in arguments:
                query(f"USE `{arguments['database']}`")
            for name, value in parameters.items():
                query(f"SET param_{name} = '" + re.sub(r"(['\\])", r"\\\1", value) + "'")
            yield query

    def fail(self, message):
        code = re.search(r"Code: (\d+)", message)
        self.reply(500, message.encode(), {"X-ClickHouse-Exception-Code": code[1] if code else "1"})

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def main():
    parser = argparse.ArgumentParser(description="A thin HTTP front over chdb.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--credentials")
    parser.add_argument("--certificate")
    parser.add_argument("--engine")
    parser.add_argument("--grant")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    sys.path[:0] = [options.engine] if options.engine else []
    import chdb

    place = folder = options.directory.resolve()
    if options.grant:
        (folder / "users.xml").write_text(USERS.format(options.grant))
        (folder / "config.xml").write_text(CONFIG.format(folder / "users.xml"))
        place = f"{folder}?config-file={folder / 'config.xml'}"

    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    server.connect = lambda: chdb.connect(str(place))
    server.connecting = threading.Lock()
    server.to_lose, server.failures = 0, []
    server.authorization = options.credentials and (
        "Basic " + base64.b64encode(options.credentials.encode()).decode()
    )
    if options.certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    # One connection stays open, so that the engine and its merges outlive each request.
    with contextlib.closing(server.connect()) as lasting:
        server.shared = options.engine and lasting
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
