import hashlib
from pathlib import Path

import pandas as pd
import pytest

from primolab.study.inputs import read_inputs
from primolab.study.loading import load_study
from qtcore.storage.provenance import read_provenance
from qtcore.vendors import VendorError, fetch_primogpt, primogpt

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def invented(vendor, monkeypatch):
    """GitHub serves each file's own name as its content, and the checksums expect that."""
    sums = {
        name: hashlib.sha256(Path(name).name.encode()).hexdigest() for name in primogpt.CHECKSUMS
    }
    monkeypatch.setattr(primogpt, "CHECKSUMS", sums)
    vendor.answer = lambda request: (200, Path(request["path"]).name.encode())


def test_the_real_files_pass_their_checksums_and_make_a_study(
    vendor, yahoo, primo, real_data, tmp_path
):
    def answer(request):
        name = Path(request["path"]).name
        return 200, (real_data / ("alpaca" if "json" in name else "primogpt") / name).read_bytes()

    vendor.answer, vendor.now = answer, pd.Timestamp("2025-06-02", tz="America/New_York")
    for ticker in yahoo.bars:
        bars = pd.read_csv(real_data / f"prices/{ticker}.csv", index_col=0, parse_dates=True)
        bars.columns = bars.columns.str.replace("_", " ").str.title()
        yahoo.bars[ticker] = bars.tz_localize("America/New_York")
    assert primo("fetch", "primogpt", "--out", tmp_path).status == 0
    inputs = read_inputs(load_study(tmp_path / "study.toml"))
    assert inputs.test.news.shape[1:] == (2, 7)
    assert len(inputs.test.dates) == 144


def test_the_checkouts_study_reads_from_the_default_folder():
    from primocli.data import DOWNLOADS

    data = load_study(CHECKOUT / "data/studies/primogpt.toml").data
    assert data.features == CHECKOUT / DOWNLOADS / "primogpt/features"
    assert data.prices == CHECKOUT / DOWNLOADS / "primogpt/prices"


def test_files_come_from_the_pinned_commit_and_only_once(vendor, invented, tmp_path):
    vendor.mishaps = ["drop", (404, b""), None]
    study = fetch_primogpt(tmp_path, prices=False)
    wanted = f"{primogpt.COMMIT}/notebooks/6. PrimoRL trading with NLP features/data/CRM_data.csv"
    paths = [request["path"] for request in vendor.requests]
    assert paths[1:3] == [f"/ivebotunac/PrimoGPT/{wanted}", f"/myevolve/PrimoGPT/{wanted}"]
    assert len(read_provenance(tmp_path / "features")) == 2

    study.write_text("edited")
    vendor.requests.clear()
    fetch_primogpt(tmp_path, prices=False)
    assert (vendor.requests, study.read_text()) == ([], "edited")


def test_a_wrong_checksum_leaves_no_file(vendor, invented, tmp_path):
    vendor.mishaps = [(200, b"tampered")]
    with pytest.raises(VendorError, match=r"CRM_data.csv: .*checksum"):
        fetch_primogpt(tmp_path, prices=False)
    assert [path.name for path in tmp_path.glob("features/*.csv")] == ["NFLX_data.csv"]


def test_a_changed_file_is_replaced_only_by_force(invented, tmp_path):
    fetch_primogpt(tmp_path, prices=False)
    changed = tmp_path / "features/CRM_data.csv"
    changed.write_text("mine")
    with pytest.raises(VendorError, match="--force"):
        fetch_primogpt(tmp_path, prices=False)
    assert changed.read_text() == "mine"
    (tmp_path / "study.toml").write_text("my study")
    fetch_primogpt(tmp_path, prices=False, force=True)
    assert changed.read_text() == "CRM_data.csv"
    assert (tmp_path / "study.toml").read_text() == "my study"
