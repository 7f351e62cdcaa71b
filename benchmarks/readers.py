"""Readers of news beside TF-IDF, on a whole market's later years. Times are CPU time.

    python benchmarks/readers.py SP500_FOLDER SEntFiN.csv --features features.parquet
    python benchmarks/readers.py SP500_FOLDER SEntFiN.csv --models reader/ adapter/ --days 200
    python benchmarks/readers.py SP500_FOLDER SEntFiN.csv --pipeline reader/

The folder holds news.parquet, prices.parquet and members.csv. `--features` grades feature files on
every ticker-day with news after `--end`, and the others use a fixed sample of those days.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

import primogpt
from primogpt.datasets.market import MarketMoves
from primogpt.grading.sentiments import read_sentiments, sentiment_agreement
from primogpt.prompts.passages import passage
from qtcore import read_features

# The first 64 of them warm each side up.
PIPELINE_DAYS = 864


def days_with_moves(folder):
    prices, members = folder / "prices.parquet", folder / "members.csv"
    selected = primogpt.select_days(folder / "news.parquet", prices, universe=members)
    rows = selected.rows.assign(day=selected.days)[[bool(day.articles) for day in selected.days]]
    market = MarketMoves(prices, members)
    return rows.assign(
        reaction=market.of(rows)["move"],
        tradable=market.of(rows, horizon=1)["move"],
        text=[" | ".join(item.headline for item in day.articles) for day in rows["day"]],
    ).dropna(subset="reaction")


def fit_tfidf(training):
    """Ridge regression on words and word pairs, with the penalty that suits the last year best."""
    last_year = (training["session"].dt.year == training["session"].max().year).to_numpy()
    split = [(np.flatnonzero(~last_year), np.flatnonzero(last_year))]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    model = make_pipeline(words, RidgeCV([1, 3, 10, 30], cv=split))
    return model.fit(training["text"], training["reaction"])


def correlations(scores, rows, baseline):
    """With standard errors from resampling whole sessions."""
    table = rows[["reaction", "tradable"]].assign(scores=scores, baseline=baseline)
    sessions = list(rows.groupby("session").indices.values())

    def figures(part):
        found = part.corr()
        ratio = found["scores"]["reaction"] / found["baseline"]["reaction"]
        return [found["scores"]["reaction"], found["scores"]["tradable"], ratio]

    draws = np.random.default_rng(0).integers(len(sessions), size=(200, len(sessions)))
    resampled = [figures(table.iloc[np.concatenate([sessions[n] for n in draw])]) for draw in draws]
    pairs = zip(figures(table), np.nanstd(resampled, axis=0), strict=True)
    cells = [f"{value:.3f} ± {error:.3f}" for value, error in pairs]
    return dict(zip(["reaction", "tradable", "times TF-IDF"], cells, strict=True))


def timed(work, items):
    start = time.process_time()
    return work(items), len(items) / (time.process_time() - start)


def signed(table):
    return table["direction" if "direction" in table else "sentiment"].to_numpy()


def compare_models(models, tfidf, sample, sentiments):
    texts = [
        primogpt.TickerDay(subject, None, [primogpt.Article(text)])
        for subject, text in zip(sentiments["subject"], sentiments["text"], strict=True)
    ]
    baseline, speed = timed(tfidf.predict, sample["text"])

    def show(name, scores, tones, speed):
        agreement = sentiment_agreement(tones, sentiments["sentiment"].to_numpy())
        row = {key: round(float(value), 3) for key, value in agreement.items()}
        print(name, correlations(scores, sample, baseline), row, f"{speed:.1f} days/s", flush=True)

    # Twice the regression, since a reader's direction is in half standard deviations.
    show("TF-IDF", baseline, 2 * tfidf.predict(sentiments["text"]), speed)
    for model in models:
        scorer = primogpt.Scorer(model, soft=True).load()
        scores, speed = timed(scorer.score, list(sample["day"]))
        show(model, signed(scores), signed(scorer.score(texts)), speed)


def compare_pipeline(model, days):
    """A reader has no classifier of Transformers, so its encoder gets an untrained one."""
    import torch
    from transformers import pipeline

    scorer = primogpt.Scorer(model, soft=True).load()
    scorer.score(days[:64])
    _, ours = timed(scorer.score, days[64:])
    print(f"Primo, {scorer.dtype}: {ours:.0f} days/s", flush=True)
    texts = [passage(scorer.fit(day)) for day in days]
    for dtype, size in [("auto", 8), (torch.bfloat16, 8), (torch.bfloat16, 32)]:
        peer = pipeline("text-classification", model, dtype=dtype, batch_size=size, top_k=None)
        peer(texts[:64])
        _, speed = timed(peer, texts[64:])
        print(f"pipeline, {peer.dtype}, batches of {size}: {speed:.0f} days/s, {ours / speed:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentiments", type=Path)
    parser.add_argument("--end", default="2011-12-31", help="the last day of training")
    parser.add_argument("--features", nargs="*", default=[])
    parser.add_argument("--models", nargs="*", default=[])
    parser.add_argument("--pipeline")
    parser.add_argument("--days", type=int, default=200)
    options = parser.parse_args()

    rows = days_with_moves(options.folder)
    training, test = rows[rows["session"] <= options.end], rows[rows["session"] > options.end]
    tfidf, sample = fit_tfidf(training), test.sample(options.days, random_state=0)
    baseline = tfidf.predict(test["text"])
    print(f"TF-IDF on all {len(test):,} days", correlations(baseline, test, baseline), flush=True)
    for path in options.features:
        joined = test.merge(read_features(path), "left", ["ticker", "available_at"])
        print(path, correlations(signed(joined), test, baseline), flush=True)
    if options.pipeline:
        compare_pipeline(options.pipeline, list(test["day"].sample(PIPELINE_DAYS, random_state=0)))
    if options.models:
        sentiments = read_sentiments(options.sentiments).sample(options.days, random_state=0)
        compare_models(options.models, tfidf, sample, sentiments)


if __name__ == "__main__":
    main()
