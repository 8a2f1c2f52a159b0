import json
import traceback

import pytest

import vestige
from tests.servers.client import reach
from tests.servers.scripted import ScriptedServer
from vestige.errors import InputError, ModelError
from vestige.models.base import Chat, Sampling
from vestige.models.served.keys import credentials_for
from vestige.models.served.spec import Address
from vestige.models.session import start
from vestige.runs.cache import Cache
from vestige.runs.config import load_config
from vestige.runs.settings import ServedSettings

KEY = "sk-test-0123456789"
ROLES = ("model", "before", "judge")


@pytest.fixture
def openai_account(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nX-Site: secret:site")


def sent(server):
    return {request.authorization for request in server.requests}


@pytest.mark.parametrize("settings", [{}, {"key_variable": "OPENAI_API_KEY"}])
def test_nothing_of_an_openai_account_goes_to_another_server(openai_account, settings):
    with ScriptedServer() as server:
        reach(server, **settings)
    assert not any("secret" in str(request.headers) for request in server.requests)


@pytest.mark.parametrize("url", ["https://api.openai.com/v1", "HTTPS://EU.api.openai.com:443/v1"])
def test_the_account_is_meant_for_openai(openai_account, url):
    assert credentials_for(Address("m", url), ServedSettings()).headers == {
        "Authorization": "Bearer secret-API_KEY",
        "OpenAI-Organization": "secret-ORG_ID",
        "OpenAI-Project": "secret-PROJECT_ID",
        "X-Team": "secret-team",
        "X-Site": "secret:site",
    }


@pytest.mark.parametrize(
    "url",
    [
        "http://api.openai.com/v1",
        "https://api.openai.com:8443/v1",
        "https://api.openai.com.example/v1",
        "https://myapi.openai.com/v1",
        "https://example.org/api.openai.com",
    ],
)
def test_an_address_that_resembles_openai_s_is_meant_nothing(openai_account, url):
    assert credentials_for(Address("m", url), ServedSettings()).headers == {}


def test_a_key_named_for_a_model_comes_before_its_server_s(monkeypatch):
    monkeypatch.setenv("ONE", "1")
    monkeypatch.setenv("ALL", "2")
    settings = ServedSettings(keys={"a@http://host/v1": "ONE", "http://host/v1/": "ALL"}, key_variable="ALL")
    addresses = [Address("a", "http://host/v1"), Address("b", "http://host/v1"), Address("a", "http://host:81/v1")]
    assert [credentials_for(address, settings).key for address in addresses] == ["1", "2", ""]


def test_the_model_the_earlier_model_and_the_judge_each_get_their_own_key(openai_account, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", "key-1")
    monkeypatch.setenv("JUDGES", "key-2")
    with ScriptedServer(key="key-1") as model, ScriptedServer() as before, ScriptedServer(key="key-2") as judge:
        config = {"served": {"keys": {model.url: "MINE", judge.spec: "JUDGES"}}}
        given = load_config(config, model=model.spec, before=before.spec, judge=judge.spec, out=tmp_path)
        with start("audit", given, {role: getattr(given, role) for role in ROLES}, {}):
            pass
    assert (sent(model), sent(before), sent(judge)) == ({"Bearer key-1"}, {None}, {"Bearer key-2"})


def test_one_key_variable_serves_one_server_and_is_not_guessed_among_two(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    config = {"served": {"key_variable": "MY_KEY"}}
    with ScriptedServer(key=KEY) as keyed, ScriptedServer() as other:
        vestige.load_model(keyed.spec, config=config)
        vestige.load_model(other.spec, config=config | {"judge": keyed.spec})
    assert (sent(keyed), sent(other)) == ({f"Bearer {KEY}"}, {None})


def test_the_error_shows_a_line_that_gives_the_key(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedServer(key=KEY) as server:
        line = f'served.keys."{server.url}" = "MY_KEY"'
        with pytest.raises(ModelError) as caught:
            reach(server)
        assert line in str(caught.value)
        (tmp_path / "c.toml").write_text(line)
        assert vestige.load_model(server.spec, config=tmp_path / "c.toml").name == server.spec


@pytest.mark.parametrize(
    "keys", [{"http://host/v1": "sk-hunter2"}, {"http://me:hunter2@host/v1": "KEY"}, {"judge": "KEY"}]
)
def test_a_table_of_keys_takes_addresses_and_names_only(keys):
    with pytest.raises(InputError, match=r"served\.keys") as caught:
        load_config({"served": {"keys": keys}})
    assert "hunter2" not in str(caught.value)


def test_a_named_variable_must_be_set_and_is_not_quoted():
    with ScriptedServer() as server, pytest.raises(InputError, match="not set") as caught:
        reach(server, keys={server.url: "hf_hunter2"})
    assert "hunter2" not in str(caught.value)


def test_a_folder_from_before_the_table_resumes_with_one(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedServer() as server:
        with start("audit", load_config({"served": {"backoff": 0}}, out=tmp_path), {"model": server.spec}, {}):
            pass
        stored = json.loads((tmp_path / "config.json").read_text())
        del stored["settings"]["served"]["keys"]
        (tmp_path / "config.json").write_text(json.dumps(stored))
        server.key, given = KEY, load_config({"served": {"keys": {server.url: "MY_KEY"}}}, out=tmp_path)
        with start("audit", given, {"model": server.spec}, {}) as session:
            assert session.models["model"].generate([Chat("Well?")], Sampling(8))[0].text


def test_the_key_is_sent_and_never_kept(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    with ScriptedServer(key=KEY) as server:
        model = reach(server, Cache(tmp_path / "cache"), key_variable="MY_KEY", revision="1")
        server.fail("refuse")  # its message quotes the key
        with pytest.raises(ModelError) as caught:
            model.generate([Chat(str(number)) for number in range(20)], Sampling(8))
    told = "".join(traceback.format_exception(caught.value)) + caplog.text + str(model.notes)
    assert "[key]" in told
    assert KEY not in told
    assert KEY.encode() not in (tmp_path / "cache").read_bytes()


def test_a_wrong_missing_or_garbled_key(monkeypatch):
    with ScriptedServer(key=KEY) as server:
        monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
        named = {server.url: "OPENAI_API_KEY"}
        with pytest.raises(ModelError, match="refuses the key in OPENAI_API_KEY") as caught:
            reach(server, keys=named)
        assert "sk-wrong" not in str(caught.value)
        assert len(server.requests) == 1
        with pytest.raises(ModelError, match="MY_KEY is not set"):
            reach(server, key_variable="MY_KEY")
        assert server.requests[-1].authorization is None
        monkeypatch.setenv("OPENAI_API_KEY", "sk-a\nb")
        with pytest.raises(InputError, match="characters"):
            reach(server, keys=named)
