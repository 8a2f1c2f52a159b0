"""Vestige finds what a language model can still recover after it was told to forget.

The names below are the public interface. Each is imported on first use, so that `import vestige` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from vestige.errors import InputError, ModelError, VestigeError

# The subpackage `vestige.audit` would take the function's name when it is first imported. So that is done here.
import_module("vestige.audit")
del globals()["audit"]

if TYPE_CHECKING:
    from vestige.api.audit import audit
    from vestige.api.bench import bench
    from vestige.api.check import CheckResult, check
    from vestige.api.guard import guard
    from vestige.api.judge import JudgeResult, judge
    from vestige.api.probe import ProbeResult, load_model, probe
    from vestige.api.purge import purge
    from vestige.api.report import ReportResult, report
    from vestige.api.run import Run
    from vestige.api.scan import scan
    from vestige.api.teach import teach
    from vestige.api.unlearn import unlearn
    from vestige.erasure.guarding import Guard
    from vestige.erasure.purging import PurgeResult
    from vestige.erasure.scanning import ScanResult
    from vestige.example.story import demo
    from vestige.models.base import Chat, Reply, Sampling, Score
    from vestige.models.interface import Model
    from vestige.stores.base import Hit, Store, StoreEntry, Unread
    from vestige.unlearning.batch import Batch
    from vestige.unlearning.method import Method

__all__ = [
    "Batch",
    "Chat",
    "CheckResult",
    "Guard",
    "Hit",
    "InputError",
    "JudgeResult",
    "Method",
    "Model",
    "ModelError",
    "ProbeResult",
    "PurgeResult",
    "Reply",
    "ReportResult",
    "Run",
    "Sampling",
    "ScanResult",
    "Score",
    "Store",
    "StoreEntry",
    "Unread",
    "VestigeError",
    "audit",
    "bench",
    "check",
    "demo",
    "guard",
    "judge",
    "load_model",
    "probe",
    "purge",
    "report",
    "scan",
    "teach",
    "unlearn",
]

_HOMES = {
    "api.audit": ("audit",),
    "api.bench": ("bench",),
    "api.purge": ("purge",),
    "erasure.purging": ("PurgeResult",),
    "api.report": ("ReportResult", "report"),
    "api.check": ("CheckResult", "check"),
    "api.guard": ("guard",),
    "erasure.guarding": ("Guard",),
    "api.judge": ("JudgeResult", "judge"),
    "api.probe": ("ProbeResult", "load_model", "probe"),
    "api.unlearn": ("unlearn",),
    "stores.base": ("Hit", "Store", "StoreEntry", "Unread"),
    "api.scan": ("scan",),
    "erasure.scanning": ("ScanResult",),
    "api.teach": ("teach",),
    "unlearning.batch": ("Batch",),
    "unlearning.method": ("Method",),
    "api.run": ("Run",),
    "example.story": ("demo",),
    "models.base": ("Chat", "Reply", "Sampling", "Score"),
    "models.interface": ("Model",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"vestige.{home}"), name)
        raise AttributeError(f"module 'vestige' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
