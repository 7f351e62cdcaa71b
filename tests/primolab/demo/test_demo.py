from primolab import run_demo
from primolab.demo.headlines import TO_LEARN_FROM, UNSEEN


def test_the_market_prints_no_headline_that_the_model_learned_from():
    learned, unseen = (
        {line for pool in pools.values() for line in pool} for pools in (TO_LEARN_FROM, UNSEEN)
    )
    assert learned.isdisjoint(unseen)


def test_a_folder_in_use_is_left_alone(primo, tmp_path):
    (tmp_path / "prices.csv").write_text("mine")
    assert primo("demo", "--out", tmp_path).status == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_demo_recovers_the_signal(tmp_path):
    demo = run_demo(tmp_path / "demo")
    assert demo.tuned_accuracy > demo.base_accuracy
    assert demo.sharpe("ppo") >= demo.sharpe("oracle") / 2 > 0
    assert "simulated" in (tmp_path / "demo/run/report.html").read_text()
