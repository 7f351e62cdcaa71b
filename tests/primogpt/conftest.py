import pytest

import primogpt
from support import newsroom
from support.chat_server import chat_server


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from support.tiny_llama import build_tiny_llama

    return build_tiny_llama(tmp_path_factory.mktemp("models") / "tiny-Llama-3.1")


@pytest.fixture(scope="session")
def encoder(tiny):
    return primogpt.Scorer(tiny).encoder


@pytest.fixture(scope="session")
def recipe():
    return primogpt.Recipe.load("cpu", learning_rate=3e-3, epochs=20, validation_share=0.25)


@pytest.fixture(scope="session")
def adapter(tiny, recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters") / "tuned"
    primogpt.finetune(newsroom.examples(), tiny, folder, recipe)
    return folder


@pytest.fixture
def server():
    with chat_server() as running:
        yield running


@pytest.fixture
def inputs(tmp_path):
    """The options that name 40 days of news and their prices."""
    newsroom.news(40).to_csv(tmp_path / "news.csv", index=False)
    newsroom.prices().to_csv(tmp_path / "prices.csv", index=False)
    return ["--news", tmp_path / "news.csv", "--prices", tmp_path / "prices.csv"]


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from support.tiny_bert import build_tiny_bert

    return build_tiny_bert(tmp_path_factory.mktemp("models") / "tiny-bert")
