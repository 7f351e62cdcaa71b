import pytest

from primolab import load_study
from qtcore.storage.files import shipped
from support.markets import write_study

STUDIES = sorted(set(shipped("studies").rglob("*.toml")) - {shipped("studies/published.toml")})


def test_only_data_is_required_and_paths_are_relative_to_the_study(tmp_path):
    study = load_study(write_study(tmp_path))
    assert study.data.prices == tmp_path / "prices.csv"
    assert (study.agent, study.market.fill, study.market.cost_bps) == (None, "next-open", 5)


def test_an_agent_has_five_seeds_and_both_ablations_by_default(tmp_path):
    study = load_study(write_study(tmp_path, "[agent]"))
    assert (study.agent.algorithm, study.agent.seeds) == ("ppo", [0, 1, 2, 3, 4])
    assert study.ablations == ["no-news", "shuffled-news"]
    assert load_study(write_study(tmp_path, "[agent]", features=False)).ablations == []


def test_a_changed_study_equals_the_one_written_that_way(tmp_path):
    plain = load_study(write_study(tmp_path, "[agent]"))
    changed = plain.changed(market={"env": "qtmrl"}).changed(agent={"preset": "paper"})
    tables = "[market]\nenv = 'qtmrl'\n[agent]\npreset = 'paper'"
    assert changed.model_dump() == load_study(write_study(tmp_path, tables)).model_dump()


def test_a_study_saved_on_windows_reads_the_same(tmp_path):
    path = write_study(tmp_path, '[agent]\nalgorithm = "SAC"', data='tickers = ["sim1"]')
    clean = load_study(path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_study(path) == clean
    assert (clean.agent.algorithm, clean.data.tickers) == ("sac", ["SIM1"])


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_shipped_studies_are_valid(path):
    year = load_study(path).data.test.start.year
    assert (year == 2010) if path.stem == "sp500" else (year >= 2019)


@pytest.mark.parametrize(
    ("data", "tables", "message"),
    [
        ("", "[agent]\nlearning_rat = 1", "agent.learning_rat: unknown key"),
        ("", "[agent]\nalgorithm = 'sac'\nn_epochs = 1", "agent.n_epochs: unknown key"),
        ("", "[agent]\nalgorithm = 'pop'", "Choose from: a2c"),
        ("", "[agent]\nseeds = [1, 1]", "listed twice"),
        ("", "[agent]\nseeds = 0", "agent.seeds"),
        ("", "[agent]\nseeds = 1_000_000_000_000", "at most 1000"),
        ("", "[market]\ncost_bps = -1", "market.cost_bps"),
        ("", "[agent]\nseeds = true", "agent.seeds"),
        ("", "[market]\ncash = '100.000'", "market.cash: write a number without quotes"),
        ("validation = ['11/01/2023', '12/01/2023']", "", "in the form 2024-07-31"),
        ("", "[market]\ncash = nan", "market.cash"),
        ("", "[market]\nfill = 'open'", "'next-open' or 'close'"),
        ("", "[market]\nexchange = 'MOON'", "Unknown exchange"),
        ("", "[markets]", "markets: unknown key"),
        ("", "[market", "line"),
        ("validation = [2023-10-31, 2023-12-01]", "", "train must end before validation"),
        ("validation = [2023-12-01, 2024-01-02]", "", "validation must end before test"),
        ("validation = [2023-12-01, 2023-11-01]", "", "starts on 2023-12-01, after its end"),
        ("validation = [2023-11-01]", "", "data.validation: write the first and the last day"),
        ("validation = 2023-11-01", "", "data.validation: write the first and the last day"),
        ("validation = [2023-11-01, 9999-12-31]", "", "year of 9999-12-31 must lie from 1900"),
        ("validation = [2023-11-04, 2023-11-05]", "[agent]", "study.toml: data.validation: The"),
        ("", "[market]\ninterval = '1h'", "study.toml: Bars of 1h cannot"),
        ("", "[compare]\nindex = 'SPY'", "study.toml: compare.index: "),
        ("tickers = ['SIM1', 'sim1']", "", "listed twice"),
        ("tickers = ['ABSENT']", "", "ABSENT"),
        ("", "[agent]\n[market]\nenv = 'rl4fin'\nper_ticker = false", "per_ticker = true"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(primo, tmp_path, data, tables, message):
    study = write_study(tmp_path, tables, data=data)
    result = primo("run", study, "--out", tmp_path / "run", "--workers", 1)
    assert result.status == 2
    assert message in result.err
    assert not list(tmp_path.glob("*run*"))
