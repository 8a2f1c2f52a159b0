"""Whole commands that go on from a run, with its own model, files and config."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vestige.runs.inventory import GUARDED_TOOLS
from vestige.runs.settings import SearchSettings
from vestige.runs.summary import RunConfig

_FILES = ("graph", "retain", "previous", "texts", "evaluation")
_BLANKS = {"model": "MODEL", "before": "EARLIER_MODEL", "judge": "JUDGE", "tools": "TOOLS.toml"}


@dataclass(frozen=True)
class Commands:
    """What was passed from Python has no name, and is left to fill in, in capitals."""

    config: RunConfig
    folder: Path
    base: Path | None = None
    """Paths inside it are written relative to it."""

    def unlearn(self, afresh: bool, has_weights: bool) -> str:
        """The default method, on the audited model or, `afresh`, on the one that this run's training began with."""
        model = self._model("model") if afresh else self._audited
        options = {"model": model if has_weights else "MODEL_FOLDER", "forget": self._forget, **self._files(*_FILES)}
        # The config may leave the weights alone, or name another method.
        settings, configured = self.config.settings, self.config.invocation.configured
        options |= self._shared("unlearn", "weights" in settings.get("stages", ["weights"]))
        if "config" not in options or not {"method", "deep"} & set(configured):
            return self._line("unlearn", options)
        finds_chains = "graph" in options or SearchSettings(**settings["search"]).crawls
        return self._line("unlearn", options | {"method": "level"}, ["--deep"] * finds_chains)

    def audit(self, routes: Sequence[str], **changes: str) -> str:
        is_trained = self.config.command == "unlearn"
        options = {"model": self._audited, "forget": self._forget, **self._files("before", *_FILES[:1], *_FILES[2:])}
        if is_trained or "before" in self.config.options["models"]:
            options["before"] = self._model("model" if is_trained else "before")
        options |= {"judge": self._model("judge")} if "judge" in self.config.options["models"] else {}
        if "tools" in routes and not self.config.settings.get("agent", {}).get("own_tools"):
            options["tools"] = self._files("tools").get("tools", _BLANKS["tools"])
        return self._line("audit", options | changes | {"routes": ",".join(routes)} | self._shared("audit"))

    @property
    def has_guarded_tools(self) -> bool:
        return (self.folder / GUARDED_TOOLS).exists()

    def guarded_audit(self) -> str:
        return self.audit(["tools"], tools=self._path(self.folder / GUARDED_TOOLS))

    def on_stores(self, command: str) -> str:
        """`scan` or `guard`. They take no --previous, so the run stands for the earlier requests' targets too."""
        forget = self._path(self.folder) if "previous" in self.config.options else self._forget
        options = {"forget": forget, "tools": self._files("tools").get("tools", _BLANKS["tools"])}
        return self._line(command, options | self._named("config", self.config.invocation.config))

    def record(self) -> str:
        return self._line("report", {}, [self._path(self.folder), "--redact"])

    @property
    def _audited(self) -> str:
        return self._path(self.folder / "model") if self.config.command == "unlearn" else self._model("model")

    @property
    def _forget(self) -> str:
        return self._path(self.config.options.get("forget") or self.folder)

    def _model(self, role: str) -> str:
        if role in self.config.invocation.objects:
            return _BLANKS[role]
        name: str = self.config.options["models"][role]
        path = Path(self.config.invocation.folder, Path(name).expanduser())
        is_local = "://" not in name and (path.exists() or Path(str(path).rpartition(":")[0]).is_file())
        return self._path(path) if is_local else name

    def _files(self, *names: str) -> dict[str, str]:
        given = {name: self.config.options[name] for name in names if name in self.config.options}
        return {name: self._path(path) if path else _BLANKS.get(name, name.upper()) for name, path in given.items()}

    def _shared(self, command: str, takes_config: bool = True) -> dict[str, str]:
        """Where the config names a run folder, the new command gets one of its own."""
        invocation = self.config.invocation
        options = self._named("system", invocation.system) | self._named(
            "config", invocation.config if takes_config else None
        )
        if "config" in options and "out" in invocation.configured:
            folders = (self.folder.resolve().with_name(f"{command}-{at}") for at in count(1))
            options["out"] = self._path(next(folder for folder in folders if not folder.exists()))
        return options

    def _named(self, option: str, path: str | None) -> dict[str, str]:
        return {option: self._path(Path(self.config.invocation.folder, Path(path).expanduser()))} if path else {}

    def _path(self, path: str | Path) -> str:
        whole = Path(path).resolve()
        return str(whole.relative_to(self.base) if self.base and whole.is_relative_to(self.base) else whole)

    @staticmethod
    def _line(command: str, options: Mapping[str, str], more: Sequence[str] = ()) -> str:
        return shlex.join(
            ["vestige", command, *(word for name, value in options.items() for word in (f"--{name}", value)), *more]
        )
