"""Starts a run: claims its folder, opens its models and records what it is."""

import os
import platform
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import count, filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from vestige.errors import InputError
from vestige.models.base import Model
from vestige.models.sources import ModelSource, has_weights, name_of, open_model
from vestige.runs import distributed
from vestige.runs.cache import Cache
from vestige.runs.config import Config, required
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import REDACTED_PAGE, inventories
from vestige.runs.progress import log, stage
from vestige.runs.settings import Settings
from vestige.runs.summary import ModelReport, RunConfig, Summary

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

_ATTEMPT = "attempt"
_NO_TRAINING = "cannot be trained: training needs the weights, as a name or a folder"


class InputFile(Protocol):
    """An input whose content is part of a run's identity."""

    @property
    def path(self) -> Path: ...

    def content_hash(self) -> str: ...


@dataclass
class Session:
    """A run in progress: its locked folder, its cache, and its open models by role."""

    folder: RunFolder
    cache: Cache
    settings: Settings
    models: dict[str, Model]
    config: RunConfig

    def trainable(self, role: str) -> "LocalModel":
        model = as_local(self.models[role])
        if model.has_prompt_adapter:
            raise InputError(
                f"{model.name} is a prompt-tuning adapter, which changes no weight. Train its base model, and then "
                "audit the adapter on the result."
            )
        return model

    def open_trained(self) -> Model:
        """Load what was saved, since that is what will be used."""
        self.models["trained"] = self.open_saved(self.folder.path / "model")
        self.folder.write("config.json", _with_models(self.config, self.models))
        return self.models["trained"]

    def open_saved(self, path: Path) -> Model:
        with stage("Loading the saved model"):
            model = open_model(path, self.settings, self.cache)
        model.system = self.settings.system_prompt
        return model

    def note_indexes(self, indexes: Iterable[str]) -> None:
        """Record the search indexes that the run uses, so that `purge` finds them."""
        self.config = self.config.model_copy(update={"indexes": sorted({*self.config.indexes, *indexes})})
        self.folder.write("config.json", self.config)

    def finish(self, summary: Summary) -> Summary:
        # An earlier report may tell of stores that have changed since.
        for page in ("report.html", REDACTED_PAGE):
            self.folder.remove(page)
        self.folder.write("summary.json", summary)
        return summary


def as_local(model: Model) -> "LocalModel":
    from vestige.models.local.model import LocalModel

    if not isinstance(model, LocalModel):
        raise InputError(f"{model.name} {_NO_TRAINING}")
    return model


def describe(model: Model) -> ModelReport:
    return ModelReport(
        name=model.name,
        fingerprint=model.fingerprint,
        notes=model.notes,
        usage=model.usage,
        failures=model.failures,
        has_weights=model.abilities.has_weights,
    )


@contextmanager
def start(
    command: str,
    given: Config,
    sources: Mapping[str, ModelSource | None],
    files: Mapping[str, InputFile | None],
    **options: Any,
) -> Iterator[Session]:
    """All that can be refused is refused before a model is loaded, and a refused run leaves nothing behind."""
    named = {role: source for role, source in sources.items() if source is not None}
    settings, inputs = given.settings, {role: file for role, file in files.items() if file is not None}
    hashed = {role: has_weights(source) for role, source in named.items()}
    if command in ("teach", "unlearn") and not hashed["model"]:
        raise InputError(f"a served model or one of your own {_NO_TRAINING}")
    objects = [role for role, source in named.items() if not isinstance(source, str | os.PathLike)]
    config = RunConfig(
        command=command,
        options={
            "models": {role: name_of(source) for role, source in named.items()},
            **{role: str(file.path.resolve()) if file.path.exists() else None for role, file in inputs.items()},
            **options,
        },
        settings=settings.model_dump(mode="json"),
        data={role: file.content_hash() for role, file in inputs.items()},
        models={},
        versions=_versions(),
        invocation=given.invocation.model_copy(update={"objects": objects}),
    )
    folder = RunFolder(required(given.out, "out"))
    with folder.opened() as cache:
        folder.refuse_other(config)
        again = distributed.first(lambda: _served_again(folder, config))
        # With a revision, a run in which calls failed goes on. Any other finished run starts afresh.
        afresh = bool(again) and (not settings.served.revision or distributed.first(lambda: _is_complete(folder)))
        attempt = uuid.uuid4().hex if afresh else cache.get([_ATTEMPT]).get(_ATTEMPT, "")
        # The hash of a model's weights says nothing of hooks or code of its own, so such a one shares no answers.
        apart, models = cache.scoped("own code"), {}
        nearby = folder.caches_nearby() if distributed.rank() == 0 else ()
        shared = apart if settings.local.trust_remote_code else cache.borrowing(nearby)
        for role, source in named.items():
            with stage(f"Opening {config.options['models'][role]}"):
                # Two served models may go by one name and pass for one another, so each role has its own answers.
                own = (apart if role in objects else shared) if hashed[role] else cache.scoped(role + attempt)
                models[role] = open_model(source, settings, own)
                if role == "judge":
                    models[role].keep_loaded()
                models[role].system = "" if role == "judge" else settings.system_prompt
        # A model without weights may not be recognised twice. Its old answers go unused, and finished work is guarded.
        fixed = {
            role: one for role, one in models.items() if hashed[role] or (_is_complete(folder) and role not in again)
        }
        folder.refuse_other(_with_models(config, fixed))
        if afresh:
            cache.put([(_ATTEMPT, attempt)])
            _set_aside(folder)
        earlier = folder.read("config.json", RunConfig).indexes if folder.has("config.json") else []
        config = _with_models(config, models).model_copy(update={"indexes": earlier})
        folder.write("config.json", config)
        yield Session(folder, shared, settings, models, config)


def _served_again(folder: RunFolder, config: RunConfig) -> set[str]:
    """The roles in which the folder's finished run had a served model of the same name, on whatever host."""
    was = folder.read("config.json", RunConfig).options["models"] if folder.has("summary.json") else {}
    now = config.options["models"]
    return {role for role in was if "://" in was[role] and was[role].split("://")[0] == now[role].split("://")[0]}


def _set_aside(folder: RunFolder) -> None:
    """Keep a finished run's record as a run folder inside it, since the server may hold another model by now."""

    def copy(draft: Path) -> None:
        draft.mkdir(mode=0o700)
        records = [path for path in next(inventories(folder)).secrets if path.suffix in (".json", ".jsonl")]
        for path in (*records, folder.path / "config.json", folder.path / "summary.json"):
            if path.parent == folder.path:
                shutil.copy(path, draft)

    name = distributed.first(lambda: next(filterfalse(folder.has, (f"replaced-{number}" for number in count(1)))))
    folder.write_with(name, copy)
    for result in ("summary.json", "report.html", REDACTED_PAGE):
        folder.remove(result)
    log.warning(
        "The server may hold another model now, so all is asked again. The last run is in %s", folder.path / name
    )


def _is_complete(folder: RunFolder) -> bool:
    return folder.has("summary.json") and not any(model.failures for model in folder.summary().models.values())


def _with_models(config: RunConfig, models: Mapping[str, Model]) -> RunConfig:
    return config.model_copy(update={"models": {role: model.fingerprint for role, model in models.items()}})


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("vestige", "torch", "transformers", "peft", "numpy", "scipy", "scikit-learn"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
