"""The bodies of requests and replies."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

from primogpt.prompts.days import Article, TickerDay, move_bin
from primolab.live.holdings import MAX_CASH, MAX_SHARES

MAX_DAYS, MAX_ARTICLES = 64, 250

Ticker = Annotated[str, Field(min_length=1, max_length=40)]
Money = Annotated[StrictFloat, Field(ge=-MAX_CASH, le=MAX_CASH)]
Shares = Annotated[StrictFloat, Field(ge=-MAX_SHARES, le=MAX_SHARES)]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class DecisionRequest(RequestBody):
    # Without an example of the whole body, /docs would make one up, with a seed of 0 in it.
    model_config = ConfigDict(json_schema_extra={"examples": [{"cash": 100_000, "holdings": {}}]})

    cash: Money | dict[Ticker, Money] = Field(
        description="One sum, or each account's in a run with an account for each ticker."
    )
    holdings: dict[Ticker, Shares] = Field({}, description="Negative if short.")
    session: date | None = Field(None, description="By default, the next.")
    strategy: str | None = Field(None, max_length=200, description="By default, the agent.")
    seed: StrictInt | None = Field(None, description="By default, all seeds act together.")
    skip: list[Ticker] = Field([], description="Tickers to leave alone.")
    lot: StrictFloat | None = Field(None, description="Shares in a lot; 0 gives fractions.")


class Order(BaseModel):
    ticker: str
    shares: int | float = Field(description="Negative for a sale.")


class DecisionReply(BaseModel):
    session: date
    strategy: str
    orders: list[Order]
    target_weights: dict[str, float] = Field(description="Of the positions, at the last prices.")
    positions: dict[str, int | float] = Field(description="The shares once the orders have filled.")
    features: dict[str, dict[str, float | None]] = Field(description="What each ticker showed.")
    seeds: list[int]
    trained_through: date | None
    notes: list[str]


class NewsArticle(RequestBody):
    headline: str = Field(min_length=1, pattern=r"\S")
    summary: str = ""


class NewsDay(RequestBody):
    ticker: Ticker
    articles: list[NewsArticle] = Field(max_length=MAX_ARTICLES, description="Newest first.")
    last_move: StrictFloat | None = Field(
        None, ge=-1, le=1_000, description="The last session's return, such as 0.013."
    )
    company: str = Field("", description="Facts about the company, if the model was shown any.")

    def ticker_day(self) -> TickerDay:
        move = None if self.last_move is None else move_bin(self.last_move)
        articles = tuple(Article(item.headline, item.summary) for item in self.articles)
        return TickerDay(self.ticker.upper(), move, articles, self.company)


class ScoreRequest(RequestBody):
    days: list[NewsDay] = Field(min_length=1, max_length=MAX_DAYS)


class ScoreReply(BaseModel):
    model: str
    prompt_version: str
    scores: list[dict[str, int | float]] = Field(
        description="For each day, the features and the number of articles that were read."
    )


class RunSummary(BaseModel):
    name: str
    verdict: str | None
    env: str
    fill: str
    per_ticker: bool
    tickers: list[str]
    test: list[date]
    algorithm: str | None = None
    seeds: list[int] = []
    refit: bool


class Health(BaseModel):
    status: str = "ok"


class FieldError(BaseModel):
    field: str
    message: str


class Faults(BaseModel):
    detail: list[FieldError]
