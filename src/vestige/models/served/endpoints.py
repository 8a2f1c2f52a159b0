"""Which of a server's two endpoints, for chats and for plain text, can be trusted with a prompt."""

from vestige.models.base import Chat, Prompt
from vestige.models.served.probes import Survey, ask_probe, survey_endpoints
from vestige.models.served.transport import Transport
from vestige.models.served.window import ContextWindow

_MOST_START_TOKENS = 2
_PAST_A_USUAL_CONTEXT = 4200


class Endpoints:
    """The usable endpoints of one server. `chat` or `text` is None where it has no such endpoint."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.chat, self.text = survey_endpoints(transport)
        self._chat_window = ContextWindow(transport, self.chat) if self.chat else None
        self._text_window = ContextWindow(transport, self.text) if self.text else None
        self.wraps_text = bool(self.chat and self.text and self._wraps(self.chat, self.text))
        """Whether the server puts plain text into the chat template, so that the model answers it as a message."""
        if self.wraps_text:
            self.text = None
            # Other servers are spared so long a prompt until the run has one. So is this one, if it is too slow.
            if self.main_window.overhead is not None:
                self.main_window.measure(_PAST_A_USUAL_CONTEXT, retry=False)

    @property
    def main_window(self) -> ContextWindow:
        return self.window(Chat("") if self.chat else "")

    def window(self, prompt: Prompt) -> ContextWindow:
        window = self._chat_window if isinstance(prompt, Chat) else self._text_window
        assert window is not None
        return window

    def _wraps(self, chat: Survey, text: Survey) -> bool:
        """A template shows in the count of tokens. Without counts: in the same reply to a text and to a chat of it."""
        if (added := self.window("").overhead) is not None:
            return added > _MOST_START_TOKENS
        as_chat = ask_probe(self._transport, Chat(str(text.prompts[0])), chat.dialect)
        return as_chat.text.strip() == text.replies[0].text.strip()
