"""The built-in unlearning methods, one file each, named after the method. docs/unlearning.md gives the formulas."""

from pkgutil import iter_modules
from typing import TYPE_CHECKING, TypeVar

from vestige.runs.plugins import Registry

if TYPE_CHECKING:
    from vestige.unlearning.method import Method

METHODS: "Registry[type[Method]]" = Registry("method", __name__)
_Method = TypeVar("_Method", bound="type[Method]")


def register(method: _Method) -> _Method:
    METHODS.register(method.name, method)
    return method


def method_names() -> list[str]:
    """Read from the file names, so that the command's help lists them without importing torch."""
    return [module.name.replace("_", "-") for module in iter_modules(__path__)]
