"""Reads `--config`: any option of a command, and the finer settings."""

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from vestige.errors import InputError
from vestige.knowledge.readers import read_text
from vestige.knowledge.readers.limits import MAX_FIELD
from vestige.runs.settings import Settings

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None
"""A TOML file, or the same content as a mapping."""

_PATHS = (
    "forget",
    "facts",
    "graph",
    "retain",
    "passages",
    "tools",
    "training_tools",
    "out",
    "export",
    "subgraphs",
    "file",
    "system",
    "previous",
    "subjects",
    "neighbours",
)
_PATHS_OR_NAMES = ("model", "before", "judge", "labels", "data", "ability", "retrained")
_OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys((*_PATHS, *_PATHS_OR_NAMES), str | os.PathLike),
    **dict.fromkeys(("subject", "split", "protocol"), str),
    **dict.fromkeys(("port", "limit"), int),
    **dict.fromkeys(("method", "routes", "tasks"), str | list),
    "redact": bool,
    "deep": bool,
    "dry_run": bool,
    "full": bool,
    "gate": bool,
    "json": bool,
    "yes": bool,
}


@dataclass(frozen=True)
class Config:
    options: Mapping[str, Any]
    settings: Settings

    def option(self, name: str, given: Any = None) -> Any:
        """What was given to the command, or else what the config says."""
        return self.options.get(name) if given is None else given

    def updated(self, **given: Any) -> "Config":
        """With the options that were given to the command, and the text of `system` among the settings."""
        options, settings = {**self.options, **{k: v for k, v in given.items() if v is not None}}, self.settings
        if (system := options.pop("system", None)) is not None:
            settings = settings.model_copy(update={"system_prompt": read_text(Path(system).expanduser()).strip()})
        if len(json.dumps(settings.system_prompt, ensure_ascii=False)) > MAX_FIELD:
            raise InputError(f"the system prompt is longer than the limit of {MAX_FIELD:,} characters")
        return Config(options, settings)

    def required(self, name: str, given: Any = None) -> Any:
        if (value := self.option(name, given)) is None:
            raise InputError(f"'{name}' is missing. Give it to the command, or set it in the config.")
        return value


def load_config(source: ConfigSource) -> Config:
    """One file can serve several commands: each passes over the options that it does not take."""
    if source is None or isinstance(source, Mapping):
        where, folder, content = "config", None, dict(source or {})
    else:
        where, folder = os.fspath(source), Path(source).parent
        try:
            content = tomllib.loads(read_text(Path(source)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not valid TOML: {error}") from error

    options = {name: content.pop(name) for name in _OPTION_TYPES if name in content}
    for name, value in options.items():
        if not isinstance(value, _OPTION_TYPES[name]):
            wanted = {bool: "true or false", int: "a whole number"}.get(_OPTION_TYPES[name], "text")
            raise InputError(f"{where}: {name} must be {wanted}, not {value!r}")
        if folder and _is_path(name, value, folder):
            options[name] = str(folder / Path(value).expanduser())
        elif folder and isinstance(value, list):
            options[name] = [str(folder / one) if _is_path(name, one, folder) else one for one in map(str, value)]
    try:
        return Config(options, Settings.model_validate(content))
    except ValidationError as error:
        raise InputError(f"{where}: " + "; ".join(map(_explain, error.errors()))) from error


def _is_path(name: str, value: Any, folder: Path) -> bool:
    if name in _PATHS_OR_NAMES:
        return os.path.exists(folder / value)  # noqa: PTH110
    if name == "tools" and value in ("search", "retrieve"):  # `bench` makes these from a benchmark's corpus.
        return False
    is_file = isinstance(value, str) and (".py:" in value or value.endswith((".yaml", ".yml")))
    return name in _PATHS or (name in ("method", "tasks") and is_file)


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].lower().removeprefix('value error, ')}"
    defaults = Settings().model_dump()
    nested = [f"{section}.{key}" for section, keys in defaults.items() if isinstance(keys, dict) for key in keys]
    nearest = get_close_matches(name, [*_OPTION_TYPES, *defaults, *nested], n=1)
    return f"there is no setting '{name}'" + (f" (did you mean '{nearest[0]}'?)" if nearest else "")
