from functools import partial

from vestige.unlearning.plugin import find_method


def scaled(batch, weight):
    return weight * batch.forget.logprobs.mean()


def closed_over(weight):
    return lambda batch: scaled(batch, weight)


def test_losses_that_differ_only_in_what_they_were_given_are_told_apart():
    def identities():
        losses = (partial(scaled, weight=1), partial(scaled, weight=5), closed_over(1), closed_over(5))
        return [find_method(loss)[1] for loss in losses]

    assert identities() == identities()
    assert len(set(identities())) == 4
