import json
import socket
import sys
from unittest.mock import Mock

import pytest

from primolab import Cluster, join_cluster
from qtcore import InputError, write_table
from qtcore.storage.provenance import provenance_path
from support.markets import write_study
from support.ray_nodes import is_running, kill, ray_nodes, wait_for
from support.runs import ALONE, QUICK, UNRESTRAINED, simulated_news

PRIMO = [sys.executable, "-m", "primocli"]
ray = pytest.importorskip("ray", reason="needs the ray extra")


@pytest.fixture(autouse=True)
def no_cluster_in_this_process(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray would have been started."))


@pytest.mark.parametrize(
    "address", ["local", "auto", "", "ray://", "localhost", "local://a:1", "a:70000"]
)
def test_anything_but_an_address_is_refused(primo, tmp_path, address):
    scoring = ["score", "--news", "n", "--prices", "p", "--model", "m"]
    for command in (["run", "study.toml"], ["tune", "study.toml"], scoring):
        result = primo(*command, "--out", tmp_path / "out.csv", "--ray", address)
        assert (result.status, "Primo starts none" in result.err) == (2, True)


def test_an_address_without_a_cluster_is_refused_at_once(primo, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = primo("run", "study.toml", "--out", tmp_path, "--ray", address)
    assert (result.status, f"No Ray cluster answers at {address}" in result.err) == (2, True)


def test_a_client_server_that_dies_at_its_start_is_tried_again(monkeypatch):
    died = ConnectionAbortedError("Starting Ray client server failed.")
    init = Mock(side_effect=[died, None, *[died] * 4])
    monkeypatch.setattr("ray.init", init)
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"ray://127.0.0.1:{head.getsockname()[1]}"
        with join_cluster(address):
            assert init.call_count == 2
        with pytest.raises(InputError, match="client server failed"), join_cluster(address):
            pass
    assert init.call_count == 6


@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_a_cluster_of_another_version_is_named(primo, tmp_path, monkeypatch, scheme):
    from ray._private.utils import check_version_info

    versions = {"ray_version": "2.9.0", "python_version": "3.9.1"}
    init = Mock(side_effect=lambda *_, **__: check_version_info(versions, "this node"))
    monkeypatch.setattr("ray.init", init)
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"{scheme}127.0.0.1:{head.getsockname()[1]}"
        result = primo("run", "study.toml", "--out", tmp_path, "--ray", address)
    assert (result.status, init.call_count) == (2, 1)
    assert all(words in result.err for words in ("2.9.0", ray.__version__, "Install the cluster's"))


def test_any_other_refusal_to_join_is_named(monkeypatch):
    monkeypatch.setattr("ray.init", Mock(side_effect=RuntimeError("No node info found")))
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"127.0.0.1:{head.getsockname()[1]}"
        with pytest.raises(InputError, match="joined: No node info"), join_cluster(address):
            pass


def test_work_without_a_connection_starts_no_cluster(tmp_path):
    with pytest.raises(InputError, match="no connection"):
        Cluster().run({tmp_path: None})
    with pytest.raises(InputError, match="no connection"):
        Cluster().scorer("model")


def test_a_missing_extra_is_named(primo, tmp_path, monkeypatch):
    monkeypatch.setattr("qtcore.errors.find_spec", lambda module: None)
    assert '".[ray]"' in primo("run", "s.toml", "--out", tmp_path, "--ray", "127.0.0.1:0").err
    assert '".[serve]"' in primo("serve", "--runs", tmp_path).err


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """A head that claims a GPU, and that cannot see the tests' files."""
    with ray_nodes(hidden=tmp_path_factory.getbasetemp()) as nodes:
        nodes.add(gpus=1)
        yield nodes


def lose_a_node_midway(nodes, command, task, has_begun=lambda: True):
    second = nodes.add(gpus=1)
    driver = nodes.start(*PRIMO, *command, "--ray", nodes.address)
    wait_for(lambda: (has_begun() and is_running(second, task)) or driver.poll() is not None)
    assert driver.poll() is None
    kill(second)
    assert driver.wait(400) == 0


@pytest.mark.slow
def test_a_study_gives_the_local_results_though_a_node_dies(primo, nodes, tmp_path):
    study = write_study(tmp_path, f"[agent]\nsteps = 100_000\nseeds = 3\n{UNRESTRAINED}{ALONE}")
    here, there = tmp_path / "here", tmp_path / "there"
    assert primo("run", study, "--refit", "--out", here, "--workers", 1).status == 0
    lose_a_node_midway(
        nodes,
        ["run", study, "--refit", "--out", there],
        "_train",
        has_begun=lambda: any(tmp_path.glob(".there.*/draft/agents/ppo*")),
    )
    files = [*here.glob("*.csv"), *here.glob("agents/*/*.*"), here / "run.json"]
    assert len({path.parent for path in files}) == 1 + 6
    for path in files:
        assert path.read_bytes() == (there / path.relative_to(here)).read_bytes()


@pytest.mark.slow
def test_tuning_from_outside_the_cluster_gives_the_local_trials(primo, nodes, tmp_path):
    tables = f"{QUICK}[tune.space]\ngamma = [0.1, 0.9]"
    study = write_study(tmp_path, tables, data="validation = [2023-11-01, 2023-12-29]")
    assert primo("tune", study, "--out", tmp_path / "here", "--workers", 1).status == 0
    command = ["tune", study, "--out", tmp_path / "there", "--ray", nodes.client_address]
    assert nodes.start(*PRIMO, *command).wait(400) == 0
    assert (tmp_path / "here/trials.csv").read_text() == (tmp_path / "there/trials.csv").read_text()


@pytest.mark.slow
def test_an_adapter_gives_the_local_scores_though_a_node_dies(primo, nodes, tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    from primogpt import ModelCard
    from support.tiny_llama import build_tiny_llama

    base, adapter = build_tiny_llama(tmp_path / "base"), tmp_path / "adapter"
    lora = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained(adapter)
    ModelCard(base_model=str(base)).write(adapter)
    write_study(tmp_path, tickers=9)
    tickers = [f"SIM{number}" for number in range(1, 10)]
    write_table(simulated_news(tickers, "2023-01-04", "2024-03-13"), tmp_path / "news.csv")
    command = ["score", "--news", tmp_path / "news.csv", "--prices", tmp_path / "prices.csv"]
    command += ["--model", adapter, "--soft", "--no-cache", "--out"]

    here, there = tmp_path / "here.csv", tmp_path / "there.csv"
    assert primo(*command, here).status == 0
    lose_a_node_midway(nodes, [*command, there], "_Replica.score")
    assert there.read_text() == here.read_text()
    records = [json.loads(provenance_path(path).read_text()) for path in (here, there)]
    assert records[0] == records[1]
    assert records[0]["summary"]["prompts_scored"] > 2_048

    outside = tmp_path / "outside.csv"
    assert nodes.start(*PRIMO, *command, outside, "--ray", nodes.client_address).wait(400) == 0
    assert outside.read_text() == here.read_text()
