import numpy as np
import pandas as pd
import pytest

import primogpt
from primogpt.grading.sentiments import read_sentiments, sentiment_agreement
from qtcore import InputError
from qtcore.schema import PAPER_SCHEMA
from qtcore.storage.provenance import Provenance


class ByLastWord(primogpt.Backend):
    provenance = Provenance(model="rule", prompt_version="1")

    def fit(self, day):
        return day

    def batches(self, days):
        tones = {"soars": 1, "sinks": -1}
        count = len(PAPER_SCHEMA.features)
        yield {day: (tones.get(day.articles[0].headline.split()[-1], 0),) * count for day in days}


def test_accuracy_and_f1_match_a_worked_example(tmp_path):
    (tmp_path / "labels.csv").write_text(
        "S No.,Title,Decisions\n"
        "1,Acme soars,{'Acme': 'positive'}\n"
        "2,Bolt gains as Acme sinks,\"{'Bolt': 'positive', 'Acme': 'negative'}\"\n"
        "3,Acme meets,{'Acme': 'neutral'}\n"
    )
    table = primogpt.grade_model(ByLastWord(), [tmp_path / "labels.csv"])
    assert "news_relevance" not in table.index
    expected = {"accuracy": 3 / 4, "majority": 1 / 2, "f1": (2 / 3 + 2 / 3 + 1) / 3, "texts": 4}
    assert table.loc["sentiment", list(expected)].to_dict() == pytest.approx(expected)


def test_the_ranked_f1_needs_no_units_and_gives_a_constant_no_credit():
    truth = np.array([-1, 0, 0, 1])
    small = sentiment_agreement(np.array([-0.2, 0, 0.01, 0.1]), truth)
    assert (small["f1"], small["ranked_f1"]) == pytest.approx((2 / 9, 1))
    assert sentiment_agreement(np.zeros(4), truth)["ranked_f1"] == pytest.approx(2 / 9)


@pytest.mark.parametrize("labels", [["Positive ", "neutral", "BEARISH"], [1, 0, -1]])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_sentiments_are_words_or_signs(labels, suffix, tmp_path):
    table = pd.DataFrame({"Sentence": ["Acme soars", "Acme meets", "Acme sinks"], "label": labels})
    path = tmp_path / f"labels{suffix}"
    if suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_json(path, orient="records", lines=True)
    assert primogpt.grade_model(ByLastWord(), path).loc["sentiment", "f1"] == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["a", "b"], "label": [0, 2]}, "unclear which stands for negative"),
        (
            {"text": ["a", "b"], "label": ["neutral", "so-so"]},
            "row 2: label 'so-so' is no sentiment",
        ),
        ({"text": ["a", ""], "label": ["neutral", "neutral"]}, "row 2: text '' is empty"),
        ({"text": ["a"], "stars": [3]}, "Name its columns text and sentiment"),
    ],
)
def test_unclear_tables_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read_sentiments(pd.DataFrame(columns))


def test_sentfin_is_read_whole(real_data):
    labels = read_sentiments(real_data / "sentiment" / "SEntFiN.csv")
    assert len(labels) > 14_000
    assert set(labels["sentiment"]) == {-1, 0, 1}


@pytest.mark.parametrize("negative", ["\N{MINUS SIGN}1", "(1)", "1-", "-0,25"])
def test_numbers_are_read_as_in_any_other_table(negative, tmp_path):
    (tmp_path / "labels.csv").write_text(f"text;label\nUp;1\nDown;{negative}\nFlat;0\n", "utf-8")
    assert read_sentiments(tmp_path / "labels.csv")["sentiment"].tolist() == [1, -1, 0]
