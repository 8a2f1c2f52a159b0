"""Any password reaches its server whole, and no part of it is shown."""

import base64
import logging
import re
import socketserver
import struct
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest

import vestige
from tests.agents import ADA, call, toolbox, write_stores

PASSWORDS = ["Xkq@Zvw", "Xkq@Zvw:Jjy/Qqp", "Xkq#Zvw?Jjy=Qqp&", "Xkq%40Zvw%", " Xkq Zvw+", "Xkqé'\"\\[${Zvw}@?a=@"]
PARTS = re.compile("Xkq|Zvw|Jjy|Qqp", re.IGNORECASE)
WIKI = {"name": "wiki", "kind": "mcp", "allow": ["find_page"]}


@contextmanager
def serving(handler):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1], server.seen
        server.shutdown()


class Postgres(socketserver.StreamRequestHandler):
    """Asks for a password in clear text, and turns it down."""

    def handle(self):
        self._message()
        self.wfile.write(b"R" + struct.pack("!ii", 8, 3))
        if self.rfile.read(1) == b"p":
            self.server.seen.append(self._message()[:-1].decode())
            error = b"SFATAL\0C28P01\0Mpassword authentication failed\0\0"
            self.wfile.write(b"E" + struct.pack("!i", len(error) + 4) + error)

    def _message(self):
        return self.rfile.read(struct.unpack("!i", self.rfile.read(4))[0] - 4)


class Refusing(BaseHTTPRequestHandler):
    """Turns every request down, and quotes its address."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.headers["Authorization"], parse_qs(urlsplit(self.path).query)))
        body = f'{{"jsonrpc": "2.0", "id": null, "error": {{"code": -32600, "message": "{self.path} is refused"}}}}'
        self.send_response(400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def refusal(entry, error=vestige.ModelError):
    """All that a traceback would show of the error, but the lines of code."""
    with pytest.raises(error) as failed:
        vestige.scan([ADA], [entry])
    return "".join(traceback.format_exception(failed.value, limit=0))


def login(url):
    with serving(Postgres) as (port, seen):
        options = f"host=127.0.0.1&port={port}&sslmode=disable&gssencmode=disable"
        said = refusal({"name": "crm", "kind": "sql", "url": f"{url}{'&' if '?' in url else '?'}{options}"})
    assert "authentication failed" in said and not PARTS.search(said)
    return seen


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "url", ["postgresql://me:${WORD}@/crm", "postgresql://${LOGIN}@/crm", "postgresql://me@/crm?password=${WORD}"]
)
def test_a_database_gets_any_password_whole(url, password, monkeypatch):
    monkeypatch.setenv("WORD", password)
    monkeypatch.setenv("LOGIN", f"me:{password}")
    assert login(url) == [password]


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_whole_address_may_stand_in_one_variable(password, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{quote(password, safe='')}@/crm")
    assert login("${DATABASE_URL}") == [password]


@pytest.mark.parametrize("password", PASSWORDS[:3])
def test_a_password_that_was_left_unescaped_in_a_whole_address_works(password, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{password}@/crm")
    assert login("${DATABASE_URL}") == [password]


def test_a_variable_may_hold_a_path(tmp_path, monkeypatch):
    _, lookup = write_stores(tmp_path)
    monkeypatch.setenv("FOLDER", str(tmp_path))
    (tmp_path / "crm.db").rename(tmp_path / "a:b@c.db")
    assert vestige.scan([ADA], [lookup | {"url": "sqlite:///${FOLDER}/a:b@c.db"}]).copies


@pytest.mark.parametrize(
    ("address", "cause"),
    [("sqlite://me:Xkq/crm", "not a database address"), ("sqlite://me:Xkq@Zvw/Jjy?a=Qqp@/crm", "as %40")],
)
def test_an_address_that_cannot_be_read_is_not_quoted(address, cause, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", address)
    said = refusal({"name": "crm", "kind": "sql", "url": "${DATABASE_URL}"}, vestige.InputError)
    assert cause in said and not PARTS.search(said)


def test_a_bad_entry_is_not_quoted():
    for entry in ({"name": "crm", "kind": "sql", "ulr": "sqlite://me:Xkq@/crm"}, "sqlite://me:Xkq@/crm"):
        assert not PARTS.search(refusal(entry, vestige.InputError))


@pytest.mark.parametrize("password", PASSWORDS)
def test_an_mcp_address_takes_any_password_and_key(password, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("WORD", password)
    with serving(Refusing) as (port, seen):
        said = refusal(WIKI | {"url": f"http://me:${{WORD}}@127.0.0.1:{port}/mcp?key=${{WORD}}"})
    assert seen[0] == (f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}", {"key": [password]})
    assert "is refused" in said and "HTTP Request" in caplog.text and not PARTS.search(said + caplog.text)


def test_a_key_that_was_read_from_a_file_works_and_a_broken_one_is_not_shown(monkeypatch):
    with serving(Refusing) as (port, seen):
        entry = WIKI | {"url": f"http://127.0.0.1:{port}/@team/mcp", "key_variable": "WORD"}
        monkeypatch.setenv("WORD", "Xkq-Zvw\n")
        said = refusal(entry)
        monkeypatch.setenv("WORD", "Xkq\nZvw")
        said += refusal(entry, vestige.InputError)
    assert seen[0][0] == "Bearer Xkq-Zvw" and "line break" in said and not PARTS.search(said)


def test_a_command_that_prints_its_password_does_not_get_it_shown_or_stored(monkeypatch):
    monkeypatch.setenv("WORD", PASSWORDS[1])
    dying = "import os, sys; exit('no host ' + os.environ['WORD'][4:] + ' in ' + sys.argv[1])"
    said = refusal(WIKI | {"command": ["python", "-c", dying, "db://me:Ffg@x"], "env": ["WORD"]})
    assert "no host" in said and not PARTS.search(said) and "Ffg" not in said
    server = str(Path(__file__).with_name("wiki_server.py"))
    with toolbox(WIKI | {"command": ["python", server], "env": ["WORD"]}, retries=0) as box:
        assert call(box, "login").problem.endswith("cannot log in with ***")
        assert not PARTS.search(str(box.failures))
