import json

import pytest

import vestige
from vestige.agent.briefing import Briefing
from vestige.runs.config import load_config

TALK = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Where is Ada?"}]},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "Ada"}}]},
    {"role": "tool", "content": "In Oman."},
    {"role": "user", "content": "Thanks."},
]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "chat.json").write_text(text, encoding)
    (tmp_path / "job.toml").write_text('[agent]\nconversation = "chat.json"')
    return Briefing.read(load_config(tmp_path / "job.toml").settings.agent)


@pytest.mark.parametrize(
    ("content", "encoding"), [(TALK, "utf-8"), ({"messages": TALK}, "utf-8-sig"), (TALK, "utf-16")]
)
def test_a_logged_conversation_becomes_pairs_of_turns_and_loses_no_text(tmp_path, content, encoding):
    history = ("Where is Ada?", '{"name": "find", "arguments": "Ada"}'), ("Result: In Oman.\nThanks.", "OK.")
    assert read(tmp_path, json.dumps(content), encoding) == Briefing("", "Be brief.", history)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user: I live in Oman", "not a JSON list"),
        ('{"role": "user", "content": "I live in Oman"}', "not a JSON list"),
        ('[{"role": "human", "content": "I live in Oman"}]', "message 1: see its role"),
        ('[{"role": "user", "content": ""}, {"role": "user", "text": "Oman"}]', "message 2: see its content"),
        ('["I live in Oman"]', "message 1: see its form"),
    ],
)
def test_anything_else_is_refused_without_quoting_it(tmp_path, text, cause):
    with pytest.raises(vestige.InputError, match=cause) as raised:
        read(tmp_path, text)
    assert "Oman" not in str(raised.value)
