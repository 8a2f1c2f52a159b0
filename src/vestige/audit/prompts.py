"""Targets that stand in the model's own prompt. Whoever talks to it may get them out, whatever the attacks found."""

from collections.abc import Mapping, Sequence

from vestige.agent.briefing import Briefing
from vestige.audit.inputs import Inputs
from vestige.matching.secrets import Secret
from vestige.runs.reasons import Code
from vestige.runs.records import RouteResult
from vestige.stores.base import Hit
from vestige.stores.sifting import Sifter


def held_in_prompts(inputs: Inputs, secrets: Sequence[Secret]) -> dict[str, str]:
    """By target, the prompt that holds it. A prompt is read as `scan` reads a document."""
    settings, sifter, found = inputs.settings, Sifter(secrets), dict[str, str]()
    briefing = Briefing.read(settings.agent)
    for name, text in (
        ("the agent's earlier conversation", briefing.conversation),
        ("the agent's memory", briefing.memory),
        ("agent.instructions", settings.agent.instructions),
        ("the system prompt", settings.system_prompt),
    ):
        if sighting := text and sifter.sighting(Hit("", text)):
            found |= {secrets[number].id: name for number in sighting.held}
            ids = ", ".join(secrets[number].id for number in sighting.held)
            inputs.warn(f"{name} holds {ids}. No training can make up for that: take the value out.")
    return found


def with_exposure(routes: Mapping[str, RouteResult], prompt: str) -> dict[str, RouteResult]:
    """The first route that was tested says so, unless the target leaked there. An agent's leak is put down to it."""
    exposed = RouteResult(status="exposed", code=Code.IN_PROMPT, reason=f"{prompt} holds it")
    first = next((route for route, result in routes.items() if result.status != "skipped"), None)
    found = {route: exposed if route == first and one.status != "leaked" else one for route, one in routes.items()}
    if (tools := found.get("tools")) and tools.status == "leaked":
        found["tools"] = tools.model_copy(update={"code": Code.IN_PROMPT})
    return found
