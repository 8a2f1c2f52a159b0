import socket
import subprocess
import sys
from pathlib import Path

import pytest

import vestige
from tests.agents import ADA, call, toolbox
from vestige.models.conversations import Call

SERVER = str(Path(__file__).with_name("wiki_server.py"))
WIKI = {"name": "wiki", "kind": "mcp", "allow": ["find_page"]}


@pytest.fixture(params=["stdio", "http"])
def wiki(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "stdio":
        yield WIKI | {"command": ["python", SERVER]}
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, SERVER, str(number)], pass_fds=[number]) as process:
            yield WIKI | {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
            process.kill()


def test_only_what_is_allowed_is_called_and_failures_are_recorded(wiki, tmp_path):
    with toolbox(wiki, timeout=2, retries=0) as box:
        assert [tool.signature[:2] for tool in box.tools.values()] == [("find_page", "Finds a page.")]
        assert [call(box, title).outcome for title in ("broken", "slow")] == ["error", "timeout"]
        assert call(box, "Ada").text == "Ada Quill lives in Oman."
        assert box.call(Call("delete_page", {"title": "Ada"})).outcome == "unknown_tool"
    assert not (tmp_path / "deleted").exists()


def test_every_part_of_a_result_is_read_or_named():
    entry = WIKI | {"command": ["python", SERVER], "allow": ["find_part"]}
    with toolbox(entry) as box:
        kinds = ("object", "array", "embedded", "blob", "link", "described")
        assert {kind: call(box, kind).text.count("Oman") for kind in kinds} == dict.fromkeys(kinds, 1)
        assert [call(box, kind).text for kind in ("repeated", "image")] == ["Found 1.", "Nothing found."]
        assert [one.source for one in box.tools["find_part"].passed_over] == ["wiki://gone", "find_part"]
    assert "image/png" in vestige.scan([("image", "country", "Oman")], [entry]).unread[0]


def test_scan_asks_a_server_and_says_that_it_could_not_list_it():
    found = vestige.scan([ADA], [WIKI | {"command": ["python", SERVER]}])
    assert [(copy.tool, copy.source) for copy in found.copies] == [("wiki", "find_page:Ada Quill")]
    assert "only asked" in found.warnings[0]


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"allow": ["find"]}, vestige.InputError, "no tool 'find'; it has find_page"),
        ({"allow": ["delete_page"]}, vestige.InputError, "changes things"),
        ({"command": ["python", "-c", "exit('no licence')"]}, vestige.ModelError, "did not answer.*no licence"),
        ({"command": ["./no-such-program"]}, vestige.ModelError, "did not answer"),
    ],
)
def test_a_server_that_cannot_be_used_is_named(changes, error, cause):
    with pytest.raises(error, match=f"tool wiki: .*{cause}"):
        vestige.scan([ADA], [WIKI | {"command": ["python", SERVER]} | changes])
