import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import primogpt
from primogpt import Article, Backend, Scorer, TickerDay
from primolab import decide
from primorl.learners.sb3.agent import Agent
from primoserve import DataFiles, create_app
from primoserve.batching import Busy, SharedScorer
from primoserve.runs import RunFolders, UnknownRun
from qtcore import FEATURES, InputError, read_prices, write_table
from qtcore.storage.provenance import Provenance
from support.markets import write_study
from support.runs import ALONE, QUICK, run_here, simulated_news
from support.service import listening
from support.tiny_llama import build_tiny_llama

DAY = "2024-02-01"
ACCOUNT = {"cash": 50_000, "holdings": {"SIM1": 300}, "session": DAY}
NEWS = {"ticker": "acme", "last_move": 0.013, "articles": [{"headline": "Acme profit soars"}]}
TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A run on the tiny model's features in runs/, and a copy of it outside."""
    home = tmp_path_factory.mktemp("home")
    study = write_study(home, f"{QUICK}{ALONE}[market]\nwindow = 2")
    write_table(simulated_news(["SIM1", "SIM2"], "2023-01-03", "2024-03-13", 3), home / "news.csv")
    model = build_tiny_llama(home / "model")
    features = primogpt.score(home / "news.csv", home / "prices.csv", model, soft=True, cache=False)
    primogpt.write_features(features, home / "features.parquet", force=True)
    run_here(study, home / "runs" / "first")
    shutil.copytree(home / "runs" / "first", home / "x")
    (home / "runs" / "link").symlink_to(home / "x")
    return home


@pytest.fixture(scope="module")
def scorer(home):
    return Scorer(home / "model", soft=True).load()


@pytest.fixture(scope="module")
def client(home, scorer):
    with (
        listening(create_app(home / "runs", scorer=scorer)) as url,
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        yield client


class Held(Backend):
    """Scores a day by its ticker, once it is let go."""

    provenance = Provenance(model="held", prompt_version="1")

    def __init__(self):
        self.calls, self.busy, self.go = [], threading.Event(), threading.Event()

    def fit(self, day):
        return day

    def batches(self, days):
        self.calls.append(len(days))
        self.busy.set()
        assert self.go.wait(30)
        yield {day: (int(day.ticker),) * 7 for day in days}


def fields(reply):
    return [fault["field"] for fault in reply.json()["detail"]]


def test_health_runs_report_and_documentation(client, home):
    assert client.get("/health").json() == {"status": "ok"}
    (run,) = client.get("/runs").json()
    assert (run["name"], run["tickers"], run["seeds"]) == ("first", ["SIM1", "SIM2"], [0, 1])
    report = client.get("/runs/first/report")
    assert report.content == (home / "runs/first/report.html").read_bytes()
    assert report.headers["content-type"].startswith("text/html")
    assert "/runs/{name}/decide" in client.get("/openapi.json").json()["paths"]


def test_the_first_page_links_to_each_report_and_takes_the_token_as_a_password(home, tmp_path):
    awkward = "<b>a & b#1"
    shutil.copytree(home / "x", tmp_path / awkward)
    shutil.copytree(Path(__file__).parents[1] / "primolab/store/format_1/primorl", tmp_path / "old")
    (tmp_path / "old/report.html").write_text("<title>Primo: ppo did worse than R&amp;D.</title>")
    headline = json.loads((home / "x/verdict.json").read_text())["headline"]
    with (
        listening(create_app(tmp_path, token=TOKEN)) as url,
        httpx.Client(base_url=url, auth=("anybody", TOKEN)) as browser,
    ):
        for wrong in (None, ("anybody", "wrong")):
            refused = browser.get("/", auth=wrong)
            assert (refused.status_code, refused.headers["www-authenticate"][:5]) == (401, "Basic")
        page = browser.get("/").text
        assert headline in page
        assert "ppo did worse than R&amp;D." in page
        assert not re.search("<b>|<script|https?:", page)
        links = re.findall(r'href="(runs/.*?)"', page)
        assert [browser.get(f"/{link}").content for link in links] == [
            (tmp_path / name / "report.html").read_bytes() for name in (awkward, "old")
        ]
        assert browser.post("/runs/old/decide", json=ACCOUNT).status_code == 401


def test_the_example_body_asks_for_the_ensemble(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    [example] = schemas["DecisionRequest"]["examples"]
    assert client.post("/runs/first/decide", json=example | {"session": DAY}).json()["seeds"] == [
        0,
        1,
    ]


def test_a_damaged_run_is_left_out_of_the_list(home, tmp_path):
    for name in ("sound", "damaged"):
        shutil.copytree(home / "x", tmp_path / name)
    manifest = tmp_path / "damaged/run.json"
    manifest.write_text(manifest.read_text().replace('"per_ticker": false', '"per_ticker": []'))
    with listening(create_app(tmp_path)) as url:
        assert [run["name"] for run in httpx.get(f"{url}/runs").json()] == ["sound"]
        assert fields(httpx.post(f"{url}/runs/damaged/decide", json=ACCOUNT)) == ["name"]


def test_a_port_in_use_is_refused_with_the_remedy(primo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = primo("serve", "--runs", tmp_path, "--port", taken.getsockname()[1])
    assert (result.status, "another --port" in result.err) == (2, True)


def test_a_decision_is_the_scripts(client, home):
    reply = client.post("/runs/first/decide", json=ACCOUNT).json()
    assert reply["orders"]
    assert reply == decide(home / "runs/first", **ACCOUNT).as_json()


def test_raw_news_gives_the_decision_of_its_feature_file(primo, home, scorer):
    run, files = home / "runs/first", DataFiles(home / "prices.csv", news=home / "news.csv")
    library = RunFolders(home / "runs", files, SharedScorer(scorer))
    for day in ("2024-01-30", "2024-01-31", DAY):
        account = ACCOUNT | {"session": day}
        filed = decide(run, **account)
        for fresh in (
            decide(run, news=files.news, model=home / "model", **account),
            library.decide("first", **account),
        ):
            assert fresh.shares == filed.shares
            assert fresh.features.to_numpy() == pytest.approx(filed.features.to_numpy(), abs=0.05)
            assert bool(fresh.notes) != filed.features[FEATURES].any(axis=None)

    options = ["--news", files.news, "--cash", 9, "--session", DAY, "--model"]
    other = primo("decide", run, *options, build_tiny_llama(home / "other", seed=1))
    assert other.status == 2
    assert f"the model is {home / 'other'}, not {home / 'model'}" in other.err


def test_changed_files_are_read_again_and_agents_are_loaded_once(home, tmp_path, monkeypatch):
    loads, load = [], Agent.load
    monkeypatch.setattr(Agent, "load", lambda folder: loads.append(folder) or load(folder))
    prices, runs = read_prices(home / "prices.csv"), tmp_path / "runs"
    write_table(prices[prices["date"] < "2024-01-31"], tmp_path / "prices" / "old.csv")
    runs.mkdir()
    library = RunFolders(runs, DataFiles(tmp_path / "prices", home / "features.parquet"), None)
    shutil.copytree(home / "runs/first", runs / "new")
    library.decide("new", **ACCOUNT | {"session": "2024-01-31"})
    with pytest.raises(InputError, match="stale"):
        library.decide("new", **ACCOUNT)
    write_table(prices[prices["date"] == "2024-01-31"], tmp_path / "prices" / "new.csv")
    assert library.decide("new", **ACCOUNT) == decide(home / "x", **ACCOUNT)
    assert len([folder for folder in loads if runs in folder.parents]) == 2
    shutil.rmtree(runs / "new")
    with pytest.raises(UnknownRun):
        library.decide("new", **ACCOUNT)


@pytest.mark.parametrize(
    "name",
    ["../x", "..%2Fx", "%2e%2e%2fx", "..%252Fx", "..%5Cx", "..", ".", "link", "%00", "n" * 300],
)
def test_no_name_reaches_outside_the_folder(client, name):
    # This client sends a path as it is written.
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
    for method, action, body in [("GET", "report", None), ("POST", "decide", '{"cash": 1}')]:
        headers = {"content-type": "application/json"}
        connection.request(method, f"/runs/{name}/{action}", body, headers)
        reply = connection.getresponse()
        assert (reply.status, len(reply.read()) < 200) == (404, True)
    connection.close()


def test_the_library_itself_stays_inside_its_folder(home):
    library = RunFolders(home / "runs", DataFiles(), None)
    for name in ("../x", str(home / "x"), "first/../../x", "link", ""):
        with pytest.raises(UnknownRun):
            library.file(name, "report.html")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("{", "body"),
        ("{}", "cash"),
        ('{"cash": NaN}', "cash"),
        ('{"cash": true}', "cash"),
        ('{"cash": 0, "session": "2024-02-01"}', "cash"),
        ('{"cash": 1, "holdings": {"SIM1": "5"}}', "holdings.SIM1"),
        ('{"cash": 1, "holdings": {"AAPL": 1}, "session": "2024-02-01"}', "holdings"),
        ('{"cash": 1, "session": "9999-12-31"}', "session"),
        ('{"cash": 1, "session": "2023-10-02"}', "session"),
        ('{"cash": 1, "session": "2024-06-03"}', "prices"),
        ('{"cash": 1, "seed": 9}', "seed"),
        ('{"cash": 1, "skip": ["\\ud800"]}', "skip.0"),
        ('{"cash": 1, "prices": "other.csv"}', "prices"),
    ],
)
def test_bad_input_names_its_field(client, body, field):
    headers = {"content-type": "application/json"}
    reply = client.post("/runs/first/decide", content=body, headers=headers)
    assert (reply.status_code, set(fields(reply))) == (422, {field})


def test_scores_are_the_models_also_for_clients_at_once(client, scorer):
    days = [NEWS | {"articles": [{"headline": f"Acme sells {n} plants"}] * n} for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda day: client.post("/score", json={"days": [day]}), days))
    for n, reply in enumerate(replies):
        alone = scorer.score([TickerDay("ACME", "U2", [Article(f"Acme sells {n} plants")] * n)])
        assert reply.json()["scores"] == [pytest.approx(alone.iloc[0].to_dict(), abs=0.05)]
    blank = client.post("/score", json={"days": [NEWS | {"articles": [{"headline": " "}]}]})
    assert fields(blank) == ["days.0.articles.0.headline"]


def test_waiting_requests_share_a_batch_and_the_queue_is_bounded():
    model = Held()
    shared = SharedScorer(model, max_waiting=5)

    def score(number):
        return shared.score([TickerDay(str(number), None, [Article("News")])])["sentiment"][0]

    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(score, 0)
        assert model.busy.wait(30)
        others = pool.map(score, range(1, 6))
        while len(shared._waiting) < 5:
            time.sleep(0.01)
        with pytest.raises(Busy):
            score(6)
        model.go.set()
        assert [first.result(), *others] == list(range(6))
    assert model.calls == [1, 5]
    with pytest.raises(ValueError, match="invalid literal"):
        score("fails")
    assert score(7) == 7


def test_a_full_service_says_429_and_stays_healthy(home):
    model, body = Held(), {"days": [NEWS | {"ticker": "1"}]}
    with (
        listening(create_app(home / "runs", scorer=model, max_requests=1)) as url,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(httpx.post, f"{url}/score", json=body, timeout=30)
        assert model.busy.wait(30)
        full, health = httpx.get(f"{url}/runs"), httpx.get(f"{url}/health")
        model.go.set()
        assert (full.status_code, full.headers["retry-after"]) == (429, "1")
        assert (health.status_code, first.result().status_code) == (200, 200)


def test_a_large_body_is_refused_with_or_without_its_length(client):
    headers = {"content-type": "application/json"}
    for content in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        assert client.post("/score", content=content, headers=headers).status_code == 413


def test_without_a_token_only_loopback_names_are_answered(client):
    assert client.get("/runs", headers={"host": "localhost:80"}).status_code == 200
    assert client.get("/runs", headers={"host": "primo.invalid"}).status_code == 400


def test_a_token_guards_all_but_health_and_the_documentation(home):
    with (
        listening(create_app(home / "runs", token=TOKEN)) as url,
        httpx.Client(base_url=url) as client,
    ):
        for wrong in ({}, {"authorization": "Bearer wrong"}, {"authorization": b"Bearer \xe9"}):
            assert client.get("/runs/first/report", headers=wrong).status_code == 401
            assert client.post("/score", content="{", headers=wrong).status_code == 401
        assert client.get("/health").status_code == 200
        assert "bearer" in client.get("/openapi.json").text
        client.headers["authorization"] = f"Bearer {TOKEN}"
        assert client.get("/runs").status_code == 200
        no_model = client.post("/score", json={"days": [NEWS]})
        assert (no_model.status_code, fields(no_model)) == (409, ["model"])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "primo.invalid"])
def test_any_other_address_is_refused_without_a_token(primo, tmp_path, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    monkeypatch.delenv("PRIMO_TOKEN", raising=False)
    result = primo("serve", "--runs", tmp_path, "--host", host)
    assert (result.status, "Set PRIMO_TOKEN" in result.err) == (2, True)
    monkeypatch.setenv("PRIMO_TOKEN", "guessable")
    result = primo("serve", "--runs", tmp_path, "--host", host)
    assert (result.status, "16 or more" in result.err, "guessable" in result.err) == (
        2,
        True,
        False,
    )


def test_schemathesis_finds_no_server_error(client, tmp_path):
    # Left to itself, it would seldom guess the name of a run.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "first"\n')
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{client.base_url}/openapi.json",
    ]
    checks = ["--checks", "not_a_server_error", "--max-examples", "30", "--seed", "0"]
    result = subprocess.run(
        [*command, *checks], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout
