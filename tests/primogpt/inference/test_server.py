from datetime import date

import numpy as np
import pytest
import torch

import primogpt
from primogpt import Scorer, ServerScorer
from primogpt.models.loading import load_model
from primogpt.models.source import ModelSource
from qtcore import InputError, read_features
from qtcore.storage.provenance import read_provenance
from support import newsroom
from support.chat_server import completion, failure, token_completion, valid_answer

PRICES, DAYS = newsroom.prices(), newsroom.days(3)


def summary(table):
    return table.provenance.summary


@pytest.fixture(scope="module")
def model(adapter):
    return load_model(ModelSource(adapter), torch.device("cpu"), torch.float32)


@pytest.fixture
def serving(server, model, encoder):
    def serve(kind, top=None):
        server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": kind}]}
        if kind == "llamacpp":
            server.pages["/props"] = {"total_slots": 2}
        server.script = lambda _, request: token_completion(
            model, encoder.tokenizer, request, kind, top
        )
        return server

    return serve


@pytest.mark.parametrize(("kind", "soft"), [("llamacpp", False), ("vllm", False), ("vllm", True)])
def test_a_server_that_takes_tokens_gives_the_local_scores(serving, adapter, encoder, kind, soft):
    server = serving(kind, top=800)
    served = ServerScorer(server.url, adapter, soft=soft).score(DAYS)
    local = Scorer(adapter, soft=soft, dtype=torch.float32).score(DAYS)
    np.testing.assert_allclose(served, local, atol=2e-4)
    first = encoder.prefix + encoder.tail(DAYS[0]) + encoder.keys["sentiment"]
    assert first in [request["prompt"] for request in server.requests]
    slots = {request["id_slot"] for request in server.requests}
    assert slots == ({0, 1} if kind == "llamacpp" else {-1})


def test_a_value_outside_the_listed_tokens_is_still_read(serving, adapter):
    days = [example.day for example in primogpt.read_examples(newsroom.examples(2))]
    served = ServerScorer(serving("vllm", top=0).url, adapter).score(days)
    assert served.iloc[:, :7].to_numpy().tolist() == [[*newsroom.GOOD], [*newsroom.BAD]]


def test_vllm_is_kept_full(serving, adapter):
    server = serving("vllm")
    server.delay, server.script = 1, lambda *_: failure(400)
    with pytest.raises(InputError, match="HTTP 400"):
        ServerScorer(server.url, adapter).score(newsroom.days(40))
    assert server.busiest == 40


def test_a_server_of_another_model_is_refused(serving, adapter):
    server = serving("vllm")
    honest = server.script
    server.script = lambda *call: (200, honest(*call)[1].replace('"text": "', '"text": "other'))
    with pytest.raises(InputError, match="serves the model that --model names"):
        ServerScorer(server.url, adapter).score(DAYS)


def test_a_tuned_model_is_never_asked_in_another_format(server, adapter):
    server.script = lambda *_: completion("Hello.")
    with pytest.raises(InputError, match="no token ids"):
        ServerScorer(server.url, adapter).score(DAYS)


def test_a_base_models_folder_at_another_kind_of_server_goes_by_chat(server, tiny):
    assert len(ServerScorer(server.url, tiny).score(DAYS)) == len(server.questions) == 3


def test_a_server_is_asked_by_schema_and_its_words_become_numbers(primo, inputs, server, tmp_path):
    out = tmp_path / "features.parquet"
    result = primo(
        "score",
        *inputs,
        "--model",
        "Llama-3.1-8B",
        "--server",
        server.url,
        "--concurrency",
        1,
        "--out",
        out,
    )
    assert result.status == 0
    tones = {"negative": -1, "neutral": 0, "positive": 1}
    answers = [valid_answer(request) for request in server.requests]
    table = read_features(out)
    assert table["sentiment"].tolist() == [tones[answer["sentiment"]] for answer in answers]
    assert table["earnings_impact"].tolist() == [answer["earnings"] for answer in answers]
    assert server.requests[0]["temperature"] == 0
    assert read_provenance(out)[0].knowledge_cutoff == date(2023, 12, 31)


def test_a_servers_scores_are_cached_under_the_models_name(server):
    scorers = [ServerScorer(server.url, name) for name in ("one", "one", "other")]
    tables = [primogpt.score(newsroom.news(2), PRICES, scorer) for scorer in scorers]
    assert [summary(table)["prompts_scored"] for table in tables] == [2, 0, 2]


def test_a_servers_bad_answer_never_becomes_zeros(server):
    server.script = lambda number, request: completion("I would rather not.")
    with pytest.raises(InputError, match="no valid scores for ACME"):
        primogpt.score(newsroom.news(2), PRICES, ServerScorer(server.url, "m"))


def test_the_chat_route_gives_no_soft_scores(server):
    with pytest.raises(InputError, match="local model"):
        ServerScorer(server.url, "m", soft=True)
