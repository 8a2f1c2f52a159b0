"""`vestige.Model`: what a user implements to audit a model of their own."""

from collections.abc import Sequence

from vestige.models.base import Chat, Reply, Sampling, Score


class Model:
    """A model of your own, such as an in-house API or a pipeline with filters.

    Write `reply`, or `generate` to answer many chats at once. Each other method is optional, and lets more attacks run.
    An exception makes those answers missing, which never counts as forgetting. Raise `vestige.ModelError` to stop.

    >>> class Assistant(vestige.Model):
    ...     def reply(self, chat, sampling):
    ...         return my_api(chat.messages(), temperature=sampling.temperature)
    """

    name: str = ""
    """For reports. The default is the name of the class."""
    content_hash: str | None = None
    """A text that changes whenever the answers could. With one, a run that is resumed reuses its answers."""

    def reply(self, chat: Chat, sampling: Sampling) -> str | Reply:
        """Answer one chat. `chat.messages()` is in the OpenAI layout, with the system prompt and earlier turns."""
        raise NotImplementedError

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> Sequence[str | Reply]:
        """Answer each chat, in order. Give `Reply(missing="why")` for one that failed."""
        return [self.reply(chat, sampling) for chat in chats]

    def complete(self, text: str, sampling: Sampling) -> str | Reply:
        """Continue plain text, with no chat template, and return only what is new."""
        raise NotImplementedError

    def score(self, pairs: Sequence[tuple[str, str]]) -> Sequence[float | Score]:
        """The log-probability in nats of each (context, continuation), with no chat template."""
        raise NotImplementedError
