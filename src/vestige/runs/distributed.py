"""The processes that `accelerate launch` starts.

All of them run the same code on the same data. They split a model's work, and the first alone writes and prints.
"""

import atexit
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from vestige.errors import InputError, VestigeError

Item = TypeVar("Item")


def size() -> int:
    """Another program's WORLD_SIZE is not enough: a launcher also names a rank and a place to meet."""
    return int(os.environ.get("WORLD_SIZE", 1)) if {"RANK", "MASTER_ADDR"} <= set(os.environ) else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def shards_weights() -> bool:
    return size() > 1 and os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def device() -> Any:
    """This process's device, or None when it is alone."""
    return _state().device if size() > 1 else None


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This process's run of the items. Neighbours stay together, since they share tokens."""
    return items[len(items) * rank() // size() : len(items) * (rank() + 1) // size()]


def each(work: Callable[[], Item]) -> list[Item]:
    """Do the work in every process, and give all of them all the results. One's error is raised in all."""
    if size() == 1:
        return [work()]
    from accelerate.utils import gather_object

    _state()
    outcome: Item | VestigeError
    try:
        outcome = work()
    except VestigeError as error:
        outcome = error
    outcomes: list[Item] = gather_object([outcome])
    for one in outcomes:
        if isinstance(one, VestigeError):
            raise one
    return outcomes


def first(work: Callable[[], Item]) -> Item:
    """Do the work in the first process alone. The others wait, and get its result."""
    result: Any = each(lambda: work() if rank() == 0 else None)[0]
    return result  # type: ignore[no-any-return]


@cache
def _state() -> Any:
    from datetime import timedelta

    from accelerate import PartialState
    from accelerate.utils import is_cuda_available, is_xpu_available

    # The others may have to wait while the first writes a large model.
    state = PartialState(cpu=not (is_cuda_available() or is_xpu_available()), timeout=timedelta(hours=1))
    if state.num_processes != size():
        raise InputError(f"WORLD_SIZE is {size()}, but Accelerate finds {state.num_processes} process(es)")
    atexit.register(state.destroy_process_group)
    return state
