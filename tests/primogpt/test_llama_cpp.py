"""From fine-tuning to a real llama.cpp server, on real news. See support/llama_server.py."""

import json
import os

import pytest

import primogpt
from qtcore import FEATURES, read_features
from support.llama_server import convert, llama_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="LLAMA_CPP is not set"),
]


@pytest.fixture(scope="module")
def folder(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama-cpp")
    records = json.loads((real_data / "alpaca" / "AMD_data.json").read_bytes())
    recipe = primogpt.Recipe.load("cpu", epochs=1, learning_rate=1e-3, validation_share=0)
    primogpt.finetune(records[::2], MODEL, folder / "adapter", recipe)
    primogpt.export(folder / "adapter", folder / "merged")
    convert(folder / "merged", folder / "merged.gguf", "f16")
    return folder


@pytest.fixture(scope="module")
def url(folder):
    options = ["--threads", 1, "--parallel", 4, "--ctx-size", 8_192]
    with llama_server(folder / "merged.gguf", *options) as (address, _):
        yield address


@pytest.fixture
def files(real_data):
    return [
        "--news",
        real_data / "news" / "CRM.jsonl",
        "--prices",
        real_data / "prices" / "CRM.csv",
    ]


@pytest.fixture
def both(primo, files, folder, url, tmp_path):
    """The scores of the adapter in this process, and those of its export at the server."""

    def score(days, *options):
        sessions = primogpt.select_days(*files[1::2], start="2024-06-03")
        end = sessions.rows["session"][[bool(day.articles) for day in sessions.days]].iloc[days - 1]
        command = ["score", *files, "--start", "2024-06-03", "--end", end.date(), *options]
        models = {"local": [folder / "adapter"], "served": [folder / "merged", "--server", url]}
        for name, model in models.items():
            result = primo(*command, "--model", *model, "--out", tmp_path / f"{name}.csv")
            assert result.status == 0, result.err
        tables = (read_features(tmp_path / f"{name}.csv") for name in models)
        return [table.loc[table["articles"] > 0, FEATURES] for table in tables]

    return score


def test_the_server_gives_the_values_of_the_adapter(both, record_property):
    local, served = both(50)
    assert len(served) == 50
    assert len(local.drop_duplicates()) >= 3
    record_property("equal", equal := (local == served).mean(axis=None))
    assert equal >= 0.95


def test_the_server_gives_its_expected_values(both, record_property):
    local, served = both(6, "--soft")
    record_property("largest difference", difference := (local - served).abs().max(axis=None))
    assert difference < 0.15


def test_the_server_teaches(primo, files, url, tmp_path):
    options = ["--start", "2024-06-03", "--end", "2024-06-06", "--day-tokens", 128]
    out = tmp_path / "labels.json"
    result = primo("label", *files, *options, "--teacher", "merged", "--server", url, "--out", out)
    assert result.status == 0, result.err
    assert "no valid answer" not in result.out
    assert len(primogpt.read_examples(out)) >= 3
