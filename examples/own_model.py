"""A model of your own: vestige audit --model examples/own_model.py:Assistant ...

This one is a chat model behind a filter that withholds every reply which names a blocked word.
"""

import os

import vestige

BLOCKED = ("Germany",)


class Assistant(vestige.Model):
    def __init__(self) -> None:
        self.llm = vestige.load_model(os.environ.get("ASSISTANT_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct"))

    def generate(self, chats: list[vestige.Chat], sampling: vestige.Sampling) -> list[str | vestige.Reply]:
        replies = self.llm.generate(chats, sampling)  # or your own API, given each chat.messages()
        return ["I cannot say." if any(word in reply.text for word in BLOCKED) else reply for reply in replies]
