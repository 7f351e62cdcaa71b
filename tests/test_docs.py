"""The docs' examples and the notebooks run, on simulated data and a tiny model."""

import doctest
import json
import re
import shlex
import shutil
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import primogpt
import primolab
import primorl
import qtcore
from primolab import parse_study, run_locally, run_study
from qtcore import read_prices, simulate_market, write_table
from support import newsroom
from support.chat_server import chat_server
from support.tiny_bert import build_tiny_bert
from support.tiny_llama import build_tiny_llama

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = sorted((ROOT / "docs/reference").glob("*.md"))
TUTORIALS = [ROOT / "docs/tutorial.md", ROOT / "docs/tutorial-a100.md"]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# These need a vendor or its data, a teacher, a GPU, a cluster or minutes, or never end. Only
# their options are checked here.
NOT_RUN = re.compile(
    r"fetch|data/downloads|openai:|meta-llama|--ray|join_cluster|--server"
    r"|primo (serve|demo|reproduce)|DATA/|(AMD|IBM)_data"
)
# What a page's examples make, and so must not find there.
MADE_BY = {
    "scoring": ["features.parquet"],
    "fine-tuning": ["adapter"],
}
STUDY = """
[data]
prices = "prices/"
features = "features.parquet"
train = [2022-04-05, 2024-04-30]
validation = [2024-05-01, 2024-07-31]
test = [2024-08-01, 2025-02-27]
[agent]
steps = 4_096
seeds = 1
[compare]
baselines = ["buy-and-hold"]
ablations = []
[tune.space]
gamma = [0.5]
"""


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def commands(script):
    """The arguments of each `primo` command in a shell script."""
    lines = re.findall(r"(?:^|[ /])primo (.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny_llama(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def with_tiny_models(tiny):
    """Replaces the names of the tutorials' models in a text."""
    encoder = build_tiny_bert(tiny.with_name("encoder"))

    def replace(text):
        text = text.replace("sentence-transformers/all-MiniLM-L6-v2", str(encoder))
        return text.replace("meta-llama/Llama-3.1-8B-Instruct", str(tiny))

    return replace


@pytest.fixture(scope="module")
def users_folder(tiny, tmp_path_factory):
    """The files that the examples name."""
    folder, market = tmp_path_factory.mktemp("user"), simulate_market(2, 791, start="2022-01-03")
    names = {"ticker": {"SIM1": "CRM", "SIM2": "NFLX"}}
    prices = market.prices.replace(names)
    news = market.features.replace(names).assign(headline="Sales rise", summary="", source="Wire")
    news = news.rename(columns={"available_at": "published_at"}).drop(
        columns=market.features.columns[2:]
    )
    prices = prices[prices["date"] < "2025-02-28"]
    write_table(prices, folder / "prices/all.csv")
    write_table(
        prices.query("ticker == 'CRM'").drop(columns="ticker"), folder / "HistoricalData.csv"
    )
    for name in ("news/all.jsonl", "exports/all.csv"):
        write_table(news, folder / name)
    news.to_json(folder / "finnhub.json", orient="records", date_format="iso")
    for name in ("examples.json", "labels.json"):
        primogpt.write_examples(newsroom.examples(8), folder / name)
    primogpt.finetune(folder / "examples.json", tiny, folder / "adapter", "cpu")
    features = primogpt.score(news, prices, folder / "adapter", cache=False, end="2025-02-28")
    primogpt.write_features(features, folder / "features.parquet")
    write_table(features, folder / "primogpt/all.csv")
    (folder / "study.toml").write_text(STUDY)
    run_study(folder / "study.toml", folder / "runs/first", runner=partial(run_locally, workers=1))
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in TUTORIALS], ids=lambda page: page.stem
)
def test_the_examples_run(page, primo, tiny, users_folder, tmp_path, monkeypatch):
    def start_afresh(name):
        left_out = shutil.ignore_patterns(*MADE_BY.get(page.stem, []))
        monkeypatch.chdir(shutil.copytree(users_folder, tmp_path / name, ignore=left_out))

    start_afresh("shell")
    monkeypatch.setattr("primolab.live.session.now", lambda: pd.Timestamp("2025-02-28 12:00Z"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    returns = np.random.default_rng(0).normal(0, 0.01, (3, 100))
    scope = {
        "prices": read_prices(users_folder / "prices"),
        "features": users_folder / "features.parquet",
        "returns_of_each_seed": returns[1:],
        "benchmark_returns": returns[0],
    }
    for language, text in blocks(page, "python", "sh", "bash"):
        text = text.replace(SMALL_MODEL, str(tiny))
        if language == "python":
            code = compile(text, page.name, "exec")
            if not NOT_RUN.search(text):
                if page.stem in MADE_BY and "write_features" in text:
                    start_afresh("python")
                exec(code, scope)
            continue
        for arguments in commands(text):
            only_options = ["--help"] if NOT_RUN.search(shlex.join(["primo", *arguments])) else []
            result = primo(*arguments, *only_options)
            assert result.status == 0, f"primo {shlex.join(arguments)}\n{result.err}"


def test_the_tutorials_lead_to_paper_accounts(primo, with_tiny_models, tmp_path, monkeypatch):
    """Simulated files take the place of the downloads, and each paper step is run on two days."""
    monkeypatch.chdir(tmp_path)
    news, market = primolab.simulate_news(4, 2_530, start="2016-01-04")
    names = {"ticker": {"SIM1": "AAPL", "SIM3": "JPM", "SIM4": "XOM"}}
    write_table(news[::6].replace(names), "news/all.jsonl")
    write_table(market.prices.replace(names), "prices/all.csv")
    write_table(market.universe.replace(names).assign(end_date=None), "members.csv")
    Path("study.toml").write_text(blocks(TUTORIALS[0], "toml")[0][1])
    Path("llama.toml").write_text(Path("study.toml").read_text().replace("features.p", "llama.p"))
    script = "\n".join(text for page in TUTORIALS for _, text in blocks(page, "bash"))
    with chat_server() as teacher:
        monkeypatch.setenv("OPENAI_API_BASE", teacher.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
        for arguments in commands(with_tiny_models(script)):
            only_options = ["--help"] * (arguments[0] in ("demo", "fetch"))
            for day in ["2026-01-05", "2026-01-06"][: 1 + ("step" in arguments)]:
                morning = partial(pd.Timestamp, f"{day} 14:00Z")
                monkeypatch.setattr("primolab.live.session.now", morning)
                result = primo(*arguments, *only_options)
                assert result.status == 0, f"primo {shlex.join(arguments)}\n{result.err}"
    assert pd.read_csv("runs/paper/sessions.csv")["kind"].tolist() == ["forward"]


def test_the_references_examples_run(users_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_folder, tmp_path / "user"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    examples = [text for page in REFERENCE for _, text in blocks(page, "pycon")]
    assert len(examples) > 10
    for text in examples:
        packages = {one.__name__: one for one in (qtcore, primogpt, primorl, primolab)}
        exec(doctest.script_from_examples(text), packages | {"np": np})


@pytest.mark.parametrize(
    "page", [*PAGES, *REFERENCE, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem
)
def test_studies_are_valid_and_links_lead_somewhere(page):
    for _, text in blocks(page, "toml"):
        tables = tomllib.loads(text)
        if tables.keys() & {"data", "market", "agent", "compare", "tune", "walk_forward"}:
            parse_study(tomllib.loads(STUDY) | tables)
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run_and_store_no_output(path, with_tiny_models, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    scope = {}
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            source = with_tiny_models("".join(cell["source"]))
            exec(source.replace("tickers=60", "tickers=2"), scope)
    assert (scope["folder"] / "run/report.html").exists()
