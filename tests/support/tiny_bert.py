"""A tiny encoder, and a simulated market whose prices react to one word of each headline."""

import string

import numpy as np
import pandas as pd
import torch
from transformers import BertConfig, BertForSequenceClassification, BertModel, BertTokenizer

from primogpt import ReaderRecipe
from qtcore import Clock
from support import newsroom

EFFECTS = {"soars": 0.04, "sinks": -0.04, "meets": 0.0}
QUICK = ReaderRecipe(learning_rate=3e-3, batch_size=16, min_steps=100, epochs=1)


def build_tiny_bert(folder, labels=None, **settings):
    """Save a one-layer encoder with random weights, or with `labels` a classifier."""
    signs = [*string.ascii_lowercase, *string.digits]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "profit", *EFFECTS, *signs]
    words += [f"##{sign}" for sign in signs]
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    if labels:
        settings["id2label"] = dict(enumerate(labels))
    config = BertConfig(
        vocab_size=len(words), num_hidden_layers=1, initializer_range=0.2, **sizes, **settings
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        (BertForSequenceClassification if labels else BertModel)(config).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return folder


def reacting_market(start, end, tickers=("ACME", "BOLT"), seed=0, every=2):
    """News and prices. Each open jumps by the effect of the last word of its headline."""
    random, sessions = np.random.default_rng(seed), Clock().sessions(start, end)
    news, prices = [], []
    for ticker in tickers:
        words = random.choice(list(EFFECTS), len(sessions))
        told = np.arange(len(sessions)) % every == 0
        gaps = pd.Series(words).map(EFFECTS).to_numpy() * told
        days = random.normal(0, 0.005, len(sessions))
        close = 100 * np.exp((gaps + days).cumsum())
        prices.append(newsroom.bars(sessions, close, close / np.exp(days), ticker))
        rows = [
            (f"{day:%Y-%m-%d} 07:00", f"{ticker.title()} profit {word}")
            for day, word in zip(sessions[told], words[told], strict=True)
        ]
        news.append(newsroom.articles(*rows, ticker=ticker))
    return pd.concat(news, ignore_index=True), pd.concat(prices, ignore_index=True)
