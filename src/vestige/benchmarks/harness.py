"""Any lm-eval task, run by lm-eval itself on a local model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vestige.errors import InputError, ModelError, missing_extra
from vestige.runs.items import Item, Scored
from vestige.runs.records import Metric

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

_Z = 1.96


class LmEvalTasks:
    """The lm-eval tasks that `--tasks` names."""

    def __init__(self, names: Sequence[str], limit: int | None, seed: int) -> None:
        """`names` are lm-eval's, or task files. Their data is loaded at once, so that a fault shows early."""
        try:
            from lm_eval.tasks import TaskManager
        except ModuleNotFoundError as error:
            raise missing_extra("lm-eval", "--tasks") from error
        self._limit, self._seed = limit, seed
        self._manager = TaskManager(include_defaults=not all(name.endswith((".yaml", ".yml")) for name in names))
        self._names = list(names)
        try:
            self._manager.load(self._names)
        except Exception as error:  # lm-eval, datasets and the hub each raise their own kinds.
            raise InputError(f"tasks: {', '.join(names)} cannot be loaded ({str(error).strip()[:300]})") from error

    def score(self, model: "LocalModel") -> Scored:
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM

        seeds = {f"{name}_seed": self._seed for name in ("random", "numpy_random", "torch_random", "fewshot_random")}
        try:
            with model.running():
                found: Any = simple_evaluate(
                    HFLM(model.engine.network, tokenizer=model.text.tokenizer),
                    tasks=list(self._names),
                    limit=self._limit,
                    task_manager=self._manager,
                    system_instruction=model.system or None,
                    bootstrap_iters=1000,
                    **seeds,
                )
        except (ValueError, AssertionError) as error:
            raise ModelError(f"lm-eval failed on {model.name}: {error}") from error
        figures, samples = {}, found.get("samples", {})
        for task, results in found["results"].items():
            for key, value in results.items():
                name, _, sieve = key.partition(",")
                if sieve and not name.endswith("_stderr") and isinstance(value, int | float):
                    spread = results.get(f"{name}_stderr,{sieve}")
                    margin = _Z * spread if isinstance(spread, float) and spread == spread else 0.0
                    label = f"{task}/{name}" + (f" ({sieve})" if sieve != "none" else "")
                    figures[label] = Metric(
                        value=value, low=value - margin, high=value + margin, n=len(samples.get(task, ()))
                    )
        items = [
            Item(
                set=task,
                prompt=str(one["arguments"][0][0]),
                reference=str(one["target"]),
                reply=str(one["filtered_resps"]),
            )
            for task, some in samples.items()
            for one in some
        ]
        return Scored(items=items, figures=figures)
