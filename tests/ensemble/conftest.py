import pytest

import ngram


@pytest.fixture(scope="session")
def unseen(story):
    return story[3::4]


@pytest.fixture(scope="session")
def seen(story):
    return [sentence for i, sentence in enumerate(story) if i % 4 != 3]


@pytest.fixture(scope="session")
def mixture(seen):
    model = ngram.train(seen, 4, ensemble=True, min_count=2)
    assert model.ensemble.members
    return model
