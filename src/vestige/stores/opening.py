"""From the entries of a tools file to open stores."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vestige.data.wording import Wording
from vestige.errors import InputError, ModelError, VestigeError, missing_extra
from vestige.stores.base import Store, StoreContext, fault_of
from vestige.stores.entries import ToolFile


@contextmanager
def opened(file: ToolFile, wording: Wording, seconds: float, down: list[str] | None = None) -> Iterator[list[Store]]:
    """Nothing is indexed yet. `seconds` limits each call. Given `down`, a server that fails is noted there instead."""
    with ExitStack() as stack:
        stores, context = [], StoreContext(file.folder, seconds, wording)
        for entry in file.entries:
            try:
                with naming(file, entry.name):
                    for store in file.kinds[entry.name].open(entry, context):
                        stack.callback(store.close)
                        if not hasattr(store, "context"):
                            raise InputError("its __init__ must call super().__init__(settings, context)")
                        stores.append(store)
            except ModelError as error:
                if down is None or len(down) + 1 == len(file.entries):
                    raise
                down.append(str(error))
        name, count = Counter(store.signature.name for store in stores).most_common(1)[0]
        if count > 1:
            raise InputError(f"{file.path}: {count} tools are named '{name}', counting those of MCP servers")
        yield stores


@contextmanager
def naming(file: ToolFile, entry: str) -> Iterator[None]:
    """Say which tool an error is about."""
    kind = file.kinds[entry]
    try:
        yield
    except VestigeError as error:
        raise type(error)(f"{file.path}, tool {entry}: {error}") from error
    except Exception as error:  # It may be the user's code.
        if isinstance(error, ModuleNotFoundError) and kind.extra:
            raise missing_extra(kind.extra, f"the tool {entry}") from error
        raise ModelError(f"{file.path}, tool {entry}: {fault_of(kind, error)}") from error
