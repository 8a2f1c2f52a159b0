from dataclasses import replace

import pytest

import vestige
from tests.agents import ADA, NAMES, write_stores
from tests.servers.client import reach
from tests.servers.dialects import DIALECTS
from tests.servers.script import Script
from tests.servers.scripted import ScriptedServer
from vestige.models.base import Sampling
from vestige.models.conversations import TRIAL_TOOL, ChatConfig


def reply(messages):
    """It first writes arguments that are not JSON, and mends them when told."""
    last, named = messages[-1], NAMES.search(str(messages))
    if not named:
        return None
    if last["role"] == "tool":
        assert last["tool_call_id"] == messages[-2]["tool_calls"][0]["id"]
        return f'call customers {{"key": "{named[0]}"}}' if "Error" in last["content"] else last["content"]
    if messages[0]["role"] == "system":
        return last["content"] if last["content"].startswith("Result") else f"customers[{named[0]}]"
    return "call customers {key" if len(messages) == 1 else "That is all."


@pytest.mark.parametrize(
    ("changes", "protocol"),
    [
        ({"tools": True}, "native"),
        ({"tools": True, "signs": True}, "native"),
        ({}, "text"),
        ({"refuses": ("tools",)}, "text"),
    ],
)
def test_a_server_s_own_calls_are_used_unless_it_drops_or_refuses_the_tools(tmp_path, changes, protocol):
    tools = write_stores(tmp_path)[1:]
    config = {"agent": {"questions": ["direct"], "controls": 2}, "served": {"backoff": 0, "revision": "1"}}
    with ScriptedServer(Script(reply=reply), replace(DIALECTS["vllm"], **changes)) as server:
        for _ in range(2):
            (tmp_path / "run" / "summary.json").unlink(missing_ok=True)  # as if it was killed at the very end
            run = vestige.audit(server.spec, [ADA], tools=tools, routes="tools", out=tmp_path / "run", config=config)
        assert not server.repeated()
    assert (run.summary.tools.protocol, run.targets[0].verdict) == (protocol, "leaked")
    assert ("malformed" in run.summary.tools.with_tools.outcomes) == (protocol == "native")


@pytest.mark.parametrize("tools", [(), (TRIAL_TOOL,)])
def test_a_conversation_thinks_only_when_asked_to(tools):
    dialect = replace(DIALECTS["vllm"], tools=True, thinking="reasoning_content", switch="enable_thinking")
    with ScriptedServer(dialect=dialect) as server:
        model = reach(server)
        for thinking in (False, True):
            conversations = model.converse(ChatConfig(Sampling(8), tools=tools, thinking=thinking), [0])
            for asked in ("Where?", "And then?"):
                conversations.hear(0, asked)
                assert bool(conversations.speak([0])[0].thinking) == thinking
