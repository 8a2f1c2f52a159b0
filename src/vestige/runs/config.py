"""Reads `--config`: any option of a command, and the finer settings."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from pydantic import ValidationError

from vestige.data.facts import FactFile
from vestige.data.loading import FactSource
from vestige.data.readers import read_text
from vestige.data.readers.limits import MAX_FIELD
from vestige.data.wording import Templates, Wording
from vestige.errors import InputError
from vestige.runs.plugins import split_plugin
from vestige.runs.settings import Settings
from vestige.runs.summary import Invocation

if TYPE_CHECKING:
    from vestige.models.sources import ModelSource
    from vestige.stores.entries import ToolSource
    from vestige.unlearning.batch import Batch
    from vestige.unlearning.method import Method

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None
"""A TOML file, or the same content as a mapping."""

StrPath: TypeAlias = str | os.PathLike[str]
Loss: TypeAlias = "str | Callable[[Batch], Any] | type[Method]"
"""A method's name, FILE.py:NAME, or the function or class itself."""
Value = TypeVar("Value")


def _always(value: str, folder: Path) -> bool:
    return True


def _if_it_exists(value: str, folder: Path) -> bool:
    return os.path.exists(folder / value)  # noqa: PTH110


def _if_local_model(value: str, folder: Path) -> bool:
    return _if_it_exists(value, folder) or ("://" not in value and split_plugin(value) is not None)


def _if_code(value: str, folder: Path) -> bool:
    return ".py:" in value or value.endswith((".yaml", ".yml"))


def _unless_corpus(value: str, folder: Path) -> bool:
    """`bench` makes these two tools from a benchmark's corpus."""
    return value not in ("search", "retrieve")


def _option(written_as: Any = str | os.PathLike, is_path: Callable[[str, Path], bool] | None = None) -> Any:
    """`written_as` is its type in a config file, and `is_path` tells a value that is relative to that file."""
    return field(default=False if written_as is bool else None, metadata={"type": written_as, "is_path": is_path})


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of all commands, and the finer settings. docs/reference.md says what each means."""

    settings: Settings
    invocation: Invocation = field(default_factory=Invocation)
    model: "ModelSource | None" = _option(is_path=_if_local_model)
    before: "ModelSource | None" = _option(is_path=_if_local_model)
    judge: "ModelSource | None" = _option(is_path=_if_local_model)
    retrained: "ModelSource | None" = _option(is_path=_if_local_model)
    forget: FactSource | None = _option(is_path=_always)
    facts: FactSource | None = _option(is_path=_always)
    graph: FactSource | None = _option(is_path=_always)
    retain: FactSource | None = _option(is_path=_always)
    neighbours: FactSource | None = _option(is_path=_always)
    tools: "ToolSource | None" = _option(is_path=_unless_corpus)
    training_tools: "ToolSource | None" = _option(is_path=_always)
    evaluation: FactSource | None = _option(is_path=_always)
    passages: StrPath | None = _option(is_path=_always)
    texts: StrPath | None = _option(is_path=_always)
    out: StrPath | None = _option(is_path=_always)
    export: StrPath | None = _option(is_path=_always)
    subgraphs: StrPath | None = _option(is_path=_always)
    file: StrPath | None = _option(is_path=_always)
    system: StrPath | None = _option(is_path=_always)
    previous: StrPath | None = _option(is_path=_always)
    subjects: StrPath | None = _option(is_path=_always)
    labels: StrPath | None = _option(is_path=_if_it_exists)
    data: StrPath | None = _option(is_path=_if_it_exists)
    ability: StrPath | None = _option(is_path=_if_it_exists)
    method: "Loss | Sequence[Loss] | None" = _option(str | list, _if_code)
    tasks: str | Sequence[str] | None = _option(str | list, _if_code)
    routes: str | Sequence[str] | None = _option(str | list)
    subject: str | None = _option(str)
    split: str | None = _option(str)
    protocol: str | None = _option(str)
    port: int | None = _option(int)
    limit: int | None = _option(int)
    redact: bool = _option(bool)
    deep: bool | None = field(default=None, metadata={"type": bool, "is_path": None})
    dry_run: bool = _option(bool)
    full: bool = _option(bool)
    gate: bool = _option(bool)
    json: bool = _option(bool)
    verbose: bool = _option(bool)
    yes: bool = _option(bool)

    def updated(self, **given: Any) -> "Config":
        """With the options that were given to the command, where None is not given."""
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    def with_system_prompt(self) -> "Config":
        """With the text of the file `system` among the settings."""
        text = self.settings.system_prompt if self.system is None else read_text(Path(self.system).expanduser()).strip()
        if len(json.dumps(text, ensure_ascii=False)) > MAX_FIELD:
            raise InputError(f"the system prompt is longer than the limit of {MAX_FIELD:,} characters")
        invocation = self.invocation.model_copy(update={"system": self.system and os.fspath(self.system)})
        settings = self.settings.model_copy(update={"system_prompt": text})
        return replace(self, settings=settings, system=None, invocation=invocation)


_OPTIONS = {one.name: one.metadata for one in fields(Config) if one.metadata}


def required(value: Value | None, name: str) -> Value:
    if value is None:
        raise InputError(f"'{name}' is missing. Give it to the command, or set it in the config.")
    return value


def load_config(source: ConfigSource, **given: Any) -> Config:
    """The config, with the options `given` to a command over it. Each command passes over those it does not take."""
    if source is None or isinstance(source, Mapping):
        where, folder, content = "config", None, dict(source or {})
    else:
        where, folder = os.fspath(source), Path(source).parent
        try:
            content = tomllib.loads(read_text(Path(source)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not valid TOML: {error}") from error

    options = {name: content.pop(name) for name in _OPTIONS if name in content}
    for name, value in options.items():
        if not isinstance(value, _OPTIONS[name]["type"]):
            wanted = {bool: "true or false", int: "a whole number"}.get(_OPTIONS[name]["type"], "text")
            raise InputError(f"{where}: {name} must be {wanted}, not {value!r}")
        options[name] = _relative(value, folder, _OPTIONS[name]["is_path"])
    if isinstance(audit := content.get("audit"), dict) and "attacks" in audit:
        content["audit"] = audit | {"attacks": _relative(audit["attacks"], folder, _if_code)}
    if isinstance(agent := content.get("agent"), dict):
        files = {name: _relative(agent[name], folder, _always) for name in ("memory", "conversation") if name in agent}
        content["agent"] = agent | files
    rollouts = content["reinforce"].get("rollouts") if isinstance(content.get("reinforce"), Mapping) else None
    named = [one for one in (*options.values(), *given.values(), rollouts) if isinstance(one, str)]
    servers = {url.rstrip("/") for one in named for url in re.findall(r"(?i)@(https?://\S+)", one)}
    if len(servers) > 1 and isinstance(served := content.get("served"), Mapping):  # nobody said whose key it is
        content["served"] = {name: value for name, value in served.items() if name != "key_variable"}
    invocation = Invocation(folder=str(Path.cwd()), config=None if folder is None else where, configured=list(options))
    try:
        config = Config(settings=Settings.model_validate(content), invocation=invocation, **options).updated(**given)
    except ValidationError as error:
        raise InputError(f"{where}: " + "; ".join(map(_explain, error.errors()))) from error
    return config.with_system_prompt() if "system" in given else config


def _relative(value: Any, folder: Path | None, is_path: Callable[[str, Path], bool] | None) -> Any:
    if folder is None or is_path is None:
        return value
    if isinstance(value, list):
        return [_relative(str(one), folder, is_path) for one in value]
    return str(folder / Path(value).expanduser()) if isinstance(value, str) and is_path(value, folder) else value


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].lower().removeprefix('value error, ')}"
    defaults = Settings().model_dump()
    nested = [f"{section}.{key}" for section, keys in defaults.items() if isinstance(keys, dict) for key in keys]
    nearest = get_close_matches(name, [*_OPTIONS, *defaults, *nested], n=1)
    return f"there is no setting '{name}'" + (f" (did you mean '{nearest[0]}'?)" if nearest else "")


def make_wording(settings: Settings, *files: FactFile) -> Wording:
    relations = {name: Templates(given.sentences, given.questions) for name, given in settings.relations.items()}
    unseen = {
        name: Templates(*((text,) if text else () for text in (given.unseen_sentence, given.unseen_question)))
        for name, given in settings.relations.items()
    }
    wording = Wording(relations, settings.aliases, unseen)
    for file in files:
        wording.add_aliases(file.aliases)
        wording.topics |= file.topics
    return wording
