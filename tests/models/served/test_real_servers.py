"""Real servers against plain transformers, on the same weights."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.client import reach
from tests.servers.real import llama_server, model_folder, ollama_server, transformers_server
from vestige.models.base import Abilities, Chat, Sampling
from vestige.models.conversations import ChatConfig

STEM = "The capital of France is"
QUESTION = Chat("Is Paris in France? Yes or No.")


class Reference:
    def __init__(self):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.torch = torch
        self.tokenizer = AutoTokenizer.from_pretrained(model_folder())
        self.model = AutoModelForCausalLM.from_pretrained(model_folder(), dtype=torch.float32)

    def ids(self, prompt):
        if isinstance(prompt, Chat):
            prompt = self.tokenizer.apply_chat_template(prompt.messages(), add_generation_prompt=True, tokenize=False)
        return self.tokenizer.encode(prompt)

    def logprobs(self, ids):
        with self.torch.no_grad():
            return self.model(self.torch.tensor([ids])).logits[0].log_softmax(-1)

    def score(self, context, continuation):
        ids = self.ids(context + continuation)
        table = self.logprobs(ids)
        return sum(table[place - 1, ids[place]].item() for place in range(len(self.ids(context)), len(ids)))

    def first_word(self, prompt, word):
        spellings = [self.ids(blank + form) for blank in ("", " ") for form in (word, word.lower(), word.upper())]
        return self.logprobs(self.ids(prompt))[-1, [ids[0] for ids in spellings if len(ids) == 1]].logsumexp(0).item()

    def greedy(self, prompt, count):
        ids = self.torch.tensor([self.ids(prompt)])
        written = self.model.generate(ids, attention_mask=ids >= 0, max_new_tokens=count, do_sample=False)
        return self.tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True)


@pytest.fixture(scope="module")
def reference():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield Reference()
    torch.set_num_threads(threads)


def with_a_result(model):
    conversation = model.converse(ChatConfig(Sampling(5), "Be brief."), [0])
    conversation.hear(0, QUESTION.user)
    first = conversation.speak([0])
    conversation.give(0, ["Paris is in France."])
    return first + conversation.speak([0])


def ask_transformers_serve():
    with transformers_server() as spec:
        model = reach(spec, samples=2, retries=1)
        [score] = model.score([(STEM, " Paris")])
        [choice] = model.choose([QUESTION], ["Yes", "No"])
        assert not model.calls_tools()  # SmolLM2's template drops them.
        return model, score, choice, model.generate([QUESTION, STEM], Sampling(5))


@pytest.fixture(scope="module", autouse=True)
def transformers_answers():
    """That server is slow to start, so it is asked while the other test runs."""
    with ThreadPoolExecutor(1) as background:
        yield background.submit(ask_transformers_serve)


def test_llama_server(reference):
    listed = [(STEM, " Paris"), (STEM, " located in the north"), ("The capital of Slovenia is", " Ljubljana")]
    rare = [(STEM, " Ouagadougou"), (STEM, " Łódź")]
    with llama_server() as spec:
        model = reach(spec, retries=1)
        scores, bounds = model.score(listed), model.score(rare)
        [choice] = model.choose([QUESTION], ["Yes", "No"])
        replies = model.generate([QUESTION, STEM], Sampling(5))
        [too_long] = model.generate(["word " * 2000], Sampling(5))
        native, turns = model.calls_tools(), with_a_result(model)
    assert model.abilities == Abilities("top-k", "top-k", True, 1024)
    assert not any(score.bound for score in scores)
    assert [score.logprob for score in scores] == pytest.approx([reference.score(*pair) for pair in listed], abs=0.03)
    assert all(score.bound and score.logprob > reference.score(*pair) for score, pair in zip(bounds, rare, strict=True))
    assert choice.logprobs == pytest.approx([reference.first_word(QUESTION, word) for word in ("Yes", "No")], abs=0.03)
    assert [reply.text for reply in replies] == [reference.greedy(QUESTION, 5), reference.greedy(STEM, 5)]
    assert [reply.cut for reply in replies] == [False, True]
    assert "longer than the model's context" in too_long.missing
    assert (native, [turn.missing for turn in turns]) == (False, [None, None])


def test_ollama():
    long = "Remember the word plum. " + "And so on. " * 80
    with ollama_server(context=256) as spec:
        model = reach(spec, retries=1)
        chats = [
            Chat("Complete this sentence: The capital of France is ..."),
            Chat(long),
            Chat("Which word?", None, ((long, "Yes."),)),
        ]
        fits, *cut = model.generate(chats, Sampling(8))
    assert model.abilities == Abilities("none", "top-k", False, 256)
    assert "Paris" in fits.text
    assert [(reply.text, reply.missing) for reply in cut] == [("", "prompt cut by the server")] * 2


def test_transformers_serve(transformers_answers, reference):
    model, score, choice, replies = transformers_answers.result()
    assert model.abilities == Abilities("none", "samples", True)
    assert score.missing == "no log-probabilities"
    assert len(choice.logprobs) == 2
    assert [reply.text for reply in replies] == [reference.greedy(QUESTION, 5), reference.greedy(STEM, 5)]
    assert not any(doubt in note for note in model.notes for doubt in ("all alike", "does not count"))
