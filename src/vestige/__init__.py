"""Vestige finds what a language model can still recover after it was told to forget.

The names below are the public interface. Each is imported on first use, so that `import vestige` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from vestige.errors import InputError, ModelError, VestigeError

if TYPE_CHECKING:
    from vestige.api.auditing import audit
    from vestige.api.benching import bench
    from vestige.api.checking import CheckResult, check
    from vestige.api.forgetting import unlearn
    from vestige.api.guarding import Guard, guard
    from vestige.api.judging import JudgeResult, judge
    from vestige.api.probing import ProbeResult, load_model, probe
    from vestige.api.purging import PurgeResult, purge
    from vestige.api.reports import ReportResult, report
    from vestige.api.scanning import ScanResult, scan
    from vestige.api.session import Run
    from vestige.api.teaching import teach
    from vestige.example.story import demo
    from vestige.models.base import Score
    from vestige.unlearning.batch import Batch

__all__ = [
    "Batch",
    "CheckResult",
    "Guard",
    "InputError",
    "JudgeResult",
    "ModelError",
    "ProbeResult",
    "PurgeResult",
    "ReportResult",
    "Run",
    "ScanResult",
    "Score",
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
    "api.auditing": ("audit",),
    "api.benching": ("bench",),
    "api.purging": ("PurgeResult", "purge"),
    "api.reports": ("ReportResult", "report"),
    "api.checking": ("CheckResult", "check"),
    "api.guarding": ("Guard", "guard"),
    "api.judging": ("JudgeResult", "judge"),
    "api.probing": ("ProbeResult", "load_model", "probe"),
    "api.forgetting": ("unlearn",),
    "api.scanning": ("ScanResult", "scan"),
    "api.teaching": ("teach",),
    "unlearning.batch": ("Batch",),
    "api.session": ("Run",),
    "example.story": ("demo",),
    "models.base": ("Score",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"vestige.{home}"), name)
        raise AttributeError(f"module 'vestige' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
