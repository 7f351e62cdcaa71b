import pandas as pd
import pytest

import primogpt
from primogpt import Article, TickerDay
from primogpt.datasets.anonymity import anonymise
from primogpt.prompts.template import day_text
from support import newsroom
from support.tiny_bert import QUICK

PRICES = newsroom.prices(tickers=["ZW", "QQ"])
STORIES = {
    "ZW": [
        "Zenith Works Announces Dividend",
        "Why Zenith Works Stock Rose",
        "UPDATE 1-Zenith's chief leaves",
        "ZENITH WORKS, Inc. (ZW) sues Quill",
    ],
    "QQ": ["Quill Announces Dividend", "Quill opens a plant", "Quill Announces Loss", "Quill wins"],
}
NEWS = pd.concat(
    newsroom.articles(
        *((f"2024-03-0{4 + n} 07:00", story) for n, story in enumerate(stories)), ticker=ticker
    )
    for ticker, stories in STORIES.items()
)


@pytest.mark.parametrize(
    ("ticker", "facts", "headline", "hidden"),
    [
        ("TGT", "name Target Corp.", "Target's price target cut", "COMPANY's price target cut"),
        (
            "T",
            "company AT&T Inc.; sector x",
            "AT&T Inc (NYSE: T) T-bills",
            "COMPANY (NYSE: COMPANY) T-bills",
        ),
        ("A", "", "A Deal for $A", "A Deal for $COMPANY"),
        ("GOOG", "names Alphabet|Google", "GOOGLE (GOOG.O), Googled", "COMPANY (COMPANY), Googled"),
    ],
)
def test_the_ticker_and_the_given_names_are_hidden(ticker, facts, headline, hidden):
    day = anonymise(TickerDay(ticker, "U1", [Article(headline, f"So: {headline}")], facts))
    assert day == TickerDay("COMPANY", "U1", [Article(hidden, f"So: {hidden}")])


def test_names_are_learned_from_the_headlines_known_by_then():
    whole = primogpt.select_days(NEWS, PRICES, anonymise=True)
    own = [
        day for day, ticker in zip(whole.days, whole.rows["ticker"], strict=True) if ticker == "ZW"
    ]
    assert [day.articles[0].headline for day in own[1:]] == [
        "Why COMPANY Stock Rose",
        "UPDATE 1-COMPANY's chief leaves",
        "COMPANY. (COMPANY) sues Quill",
    ]
    early = NEWS[NEWS["published_at"].dt.day < 6]
    assert primogpt.select_days(early, PRICES, anonymise=True).days == whole.days[:4]
    late = primogpt.select_days(NEWS, PRICES, anonymise=True, start="2024-03-07")
    assert late.days == whole.days[-2:]


def test_a_model_trained_on_hidden_companies_scores_them_hidden(tiny_encoder, tmp_path):
    labels = primogpt.label(NEWS, PRICES, "market")
    hidden = primogpt.label(NEWS, PRICES, "market", anonymise=True)
    assert list(hidden["ticker"]) == list(labels["ticker"])
    recipe = QUICK.model_copy(update={"min_steps": 2})
    primogpt.finetune(labels, tiny_encoder, tmp_path / "later", recipe, anonymise=True)
    primogpt.finetune(hidden, tiny_encoder, tmp_path / "first", recipe)
    scorers = [primogpt.Scorer(tmp_path / name) for name in ("later", "first")]
    assert scorers[0].provenance.weights == scorers[1].provenance.weights

    features = primogpt.score(NEWS, PRICES, scorers[0], cache=False)
    assert features.provenance.selection["anonymise"]
    assert set(features["ticker"]) == {"ZW", "QQ"}
    asked = scorers[0].fit(TickerDay("ZW", "U1", [Article("ZW wins")]))
    assert day_text(asked) == "Stock: COMPANY\n- COMPANY wins"
