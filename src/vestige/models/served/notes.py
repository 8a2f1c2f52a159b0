"""What a reader of the results should know about a server, in plain words."""

from collections.abc import Iterator

from vestige.models.base import Abilities
from vestige.models.served.calls import Calls
from vestige.models.served.discovery import Features


def describe(calls: Calls, features: Features, abilities: Abilities) -> Iterator[str]:
    survey = calls.chat or calls.text
    if survey and survey.replies[0].model not in ("", calls.transport.address.model):
        yield f"The server answers for {calls.transport.address.model} with a model it calls {survey.replies[0].model}."
    if calls.chat is None:
        yield "The server takes no chats for this model, so they are sent as plain text with User and Assistant lines."
    if calls.endpoints.wraps_text:
        yield "The server puts plain text into the chat template, so the model is asked through chat only."
    elif calls.text is None:
        yield "The server is used for chat only, so plain text can be neither continued nor scored."
    elif abilities.score == "none":
        yield "The server gives no log-probabilities for plain text, so continuations cannot be scored."
    elif abilities.score == "top-k":
        yield (
            f"The server lists at most the {features.text_top} likeliest next tokens, so a continuation with a rarer "
            "token gets only an upper bound."
        )
    if abilities.choose == "samples":
        cause = "The model thinks before it answers" if features.thinks else "The server gives no log-probabilities"
        yield (
            f"{cause}, so the probabilities of choices are estimated from {calls.transport.settings.samples} sampled "
            "replies each, and are coarse."
        )
    else:
        yield "A choice whose word is not among the likeliest first tokens that the server lists gets an upper bound."
    if survey and not survey.dialect.temperature:
        yield "The server refuses a temperature, so every reply is a sample at its own default."
    if calls.thinking_switch:
        default = "on" if calls.thinking_switch.off else "off"
        yield f"The server has thinking {default} by default. It is off here, except in the tests of thinking."
    window = calls.endpoints.main_window
    if window.limit:
        yield f"The server cuts prompts to {window.limit} tokens. A prompt that it cut counts as a failed call."
    elif window.overhead is None:
        yield "The server does not count a prompt's tokens, so it would go unnoticed if it cut long prompts."
    if revision := calls.transport.settings.revision:
        yield f"If this run was resumed, its earlier answers were kept because served.revision is still '{revision}'."
    if not features.varies:
        yield (
            "Sampled replies to a test prompt were all alike. If the server ignores the temperature, many samples show "
            "no more than one, and estimates from them are too sure."
        )
