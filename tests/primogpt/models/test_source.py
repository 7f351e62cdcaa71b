import hashlib
import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import primogpt
from primogpt import Scorer
from primogpt.models import identity
from primogpt.models.hardware import best_device
from qtcore import InputError
from qtcore.storage.provenance import Provenance
from support import newsroom

DAYS = newsroom.days(2)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Put a folder in the hub's cache under a name, as a download does."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def put(folder, name):
        home, commit = tmp_path / "hub" / f"models--{name.replace('/', '--')}", "a" * 40
        shutil.copytree(folder, home / "snapshots" / commit)
        (home / "refs").mkdir()
        (home / "refs" / "main").write_text(commit)
        return name

    return put


def test_an_adapter_loads_by_its_hub_name(adapter, publish):
    by_name, by_folder = (
        Scorer(publish(adapter, "someone/tuned"), soft=True),
        Scorer(adapter, soft=True),
    )
    assert by_name.score(DAYS).equals(by_folder.score(DAYS))
    assert by_name.provenance == by_folder.provenance.model_copy(update={"model": "someone/tuned"})


def test_an_adapter_of_an_unknown_prompt_is_refused_unless_the_user_insists(
    primo, inputs, adapter, publish, tmp_path
):
    foreign = shutil.copytree(adapter, tmp_path / "foreign", ignore=lambda *_: ["primo.json"])
    for model in (foreign, publish(foreign, "someone/foreign")):
        command = ["score", *inputs, "--end", "2024-01-05", "--model", model, "--force", "--out"]
        assert "--allow-unknown-prompt" in primo(*command, tmp_path / "f.csv").err
        assert primo(*command, tmp_path / "f.csv", "--allow-unknown-prompt").status == 0
    assert "--allow-unknown-prompt" in primo("export", foreign, "--out", tmp_path / "merged").err


def test_an_adapter_that_lacks_weights_is_refused(adapter, tmp_path):
    path = shutil.copytree(adapter, tmp_path / "copy") / "adapter_model.safetensors"
    save_file({name: one for name, one in load_file(path).items() if ".1." not in name}, path)
    with pytest.raises(InputError, match="missing adapter keys"):
        Scorer(path.parent).load()


def test_a_copy_is_the_same_model_however_large_and_wherever_it_lies(
    adapter, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(identity, "_VERSION_1_LARGE_BYTES", 100_000)
    base, copy = (
        shutil.copytree(tiny, tmp_path / "base"),
        shutil.copytree(adapter, tmp_path / "copy"),
    )
    os.utime(base / "model.safetensors", (0, 0))
    (copy / "notes.txt").write_text("mine")
    card = copy / "primo.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"base_model": str(base)}))
    original = Scorer(adapter).provenance
    assert Scorer(copy).provenance.fingerprint == original.fingerprint

    weights = load_file(base / "model.safetensors")
    weights["model.norm.weight"][0] += 1
    save_file(weights, base / "model.safetensors", {"format": "pt"})
    os.utime(base / "model.safetensors", (0, 0))
    assert not Scorer(base).provenance.has_model_of(Scorer(tiny).provenance)
    with pytest.raises(InputError, match="has changed since"):
        Scorer(copy)


def test_a_record_that_knew_a_large_file_by_its_time_still_matches(tiny, monkeypatch):
    monkeypatch.setattr(identity, "_VERSION_1_LARGE_BYTES", 100_000)
    stamps = [
        f"{path.stat().st_size}:{path.stat().st_mtime_ns}"
        if path.name == "model.safetensors"
        else hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(tiny.iterdir())
    ]
    weights = hashlib.sha256(" ".join(stamps).encode()).hexdigest()
    stored = Provenance(format_version=1, model="elsewhere", prompt_version="1", weights=weights)
    today = Scorer(tiny).provenance
    assert today.has_model_of(stored)
    assert stored.has_model_of(today)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_torch_cannot_use_stops_the_work(tiny, tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'NVIDIA A100-SXM4-40GB, 470.57.02'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(InputError, match=r"A100-SXM4-40GB with driver 470\.57\.02\. Update"):
        primogpt.finetune(newsroom.examples(), tiny, tmp_path / "out")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert best_device().type == "cpu"


def test_weights_that_cannot_fit_are_not_read(tiny, tmp_path):
    path = shutil.copytree(tiny, tmp_path / "huge") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"intermediate_size": 10**11}))
    # Two layers of three matrices, each of 64 x 10^11 numbers.
    with pytest.raises(InputError, match=r"need 76800\.0 GB"):
        Scorer(path.parent, dtype=torch.bfloat16).load()
    with pytest.raises(InputError, match=r"need 19200\.0 GB"):
        primogpt.finetune(newsroom.examples(), path.parent, tmp_path / "out")
