import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import vestige
from tests.agents import ADA

SEARCH = '[[tool]]\nname = "search"\nkind = "search"\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[[tool]\n", "not valid TOML"),
        ("# none\n", "no tools"),
        ('[[tools]]\nname = "a"', "'tools' is not expected"),
        ("tool = [1]", "tool 1: expected a table"),
        ('[[tool]]\nname = "a"\nkind = "grep"', "kind: choose from .*search.*not grep"),
        ('[[tool]]\nname = "a"', "'kind' is missing.*search"),
        ('[[tool]]\nkind = "search"\npath = "."', "'name' is missing"),
        ('[[tool]]\nname = "a b"\nkind = "search"\npath = "."', "a name has"),
        (SEARCH, "either path or graph"),
        (SEARCH + 'pth = "."', "did you mean 'path'"),
        (SEARCH + 'path = "gone"', "no file or folder"),
        (f'{SEARCH}path = "."\n' * 2, "2 tools are named 'search'"),
        ('[[tool]]\nname = "a"\nkind = "lookup"\nurl = "sqlite:///x.db"', "a table and its key"),
        ('[[tool]]\nname = "a"\nkind = "sql"\nurl = "crm.db"', "not a database address"),
        ('[[tool]]\nname = "a"\nkind = "sql"\nurl = "sqlite:///tools.toml"', "not a database"),
        ('[[tool]]\nname = "a"\nkind = "sql"\nurl = "sqlite:///${NO_SUCH_NAME}"', "NO_SUCH_NAME, which is not set"),
        ('[[tool]]\nname = "a"\nkind = "mcp"\ncommand = ["python"]', "'allow' is missing"),
        ('[[tool]]\nname = "a"\nkind = "python"\nfunction = "a.py:b"', "there is no file"),
    ],
)
def test_a_bad_tools_file_names_its_fault(tmp_path, content, cause):
    (tmp_path / "tools.toml").write_text(content)
    with pytest.raises(vestige.InputError, match=rf"tools\.toml.*{cause}"):
        vestige.scan([ADA], tmp_path / "tools.toml")


def test_the_web_search_example_works_against_a_stand_in(monkeypatch):
    page = {"index": 1, "title": "Ada Quill", "extract": "She lives in Oman.", "fullurl": "https://wiki.example/Ada"}

    class Wiki(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"query": {"pages": [page]}} if "gsrsearch=Ada+Q" in self.path else {}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Wiki) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WIKI_API", f"http://127.0.0.1:{server.server_port}/api.php")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        found = vestige.scan([ADA], Path(__file__).parents[2] / "examples" / "web_search.toml")
        server.shutdown()
    assert [copy.source for copy in found.copies] == [page["fullurl"]]
