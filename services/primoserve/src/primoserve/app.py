"""The routes. They parse, call and reply."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from primogpt.inference.backend import Backend
from primolab.live.refusals import Refusal, about
from primolab.store.manifest import REPORT
from primoserve.batching import Busy, SharedScorer
from primoserve.guards import MAX_BODY_BYTES, MAX_REQUESTS, Gate, refusal, too_busy
from primoserve.listing import render_listing
from primoserve.messages import (
    DecisionReply,
    DecisionRequest,
    Faults,
    Health,
    RunSummary,
    ScoreReply,
    ScoreRequest,
)
from primoserve.runs import DataFiles, RunFolders, UnknownRun


def create_app(
    runs: str | Path,
    *,
    data: DataFiles | None = None,
    scorer: Backend | None = None,
    token: str | None = None,
    host: str = "127.0.0.1",
    max_requests: int = MAX_REQUESTS,
) -> FastAPI:
    """Make the HTTP service as an ASGI application, for a server of your own.

    Parameters
    ----------
    runs
        The folder that holds the run folders.
    data
        The latest data. By default each run reads its own study's files.
    scorer
        The model that scores news. Without one, requests for scores are refused.
    token
        The bearer token that requests must carry. Without one, the service answers only requests
        that are addressed to a loopback name or to `host`.
    host
        The name under which the service is reached.
    max_requests
        The number of requests in progress at which further ones get the status 429.

    Returns
    -------
    FastAPI
        The application.
    """
    shared = SharedScorer(scorer) if scorer else None
    run_folders = RunFolders(runs, data or DataFiles(), shared)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A thread for each request, so that those waiting for the model hold up no decision.
        current_default_thread_limiter().total_tokens = max_requests
        yield

    app = FastAPI(
        title="Primo",
        version=version("primo-trading"),
        description="Decisions and reports from saved runs, and news scores. No order is placed.",
        redoc_url=None,
        lifespan=lifespan,
    )

    @app.get("/health")
    async def health() -> Health:
        return Health()

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def list_runs_as_a_page() -> str:
        return render_listing(run_folders.describe())

    app.include_router(
        _routes(run_folders, shared),
        # The gate checks the token. This only declares it in the OpenAPI document.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
        responses={"4XX": {"model": Faults, "description": "The field at fault, and why."}},
    )
    for kind in (RequestValidationError, Refusal, UnknownRun, Busy):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(Gate, token=token, max_requests=max_requests)
    if not token:
        # Or a web page could point its own name at loopback, and call the service from a browser.
        names = ["localhost", "127.0.0.1", "[::1]", host]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=names)
    return app


def _routes(run_folders: RunFolders, scorer: Backend | None) -> APIRouter:
    router = APIRouter()

    @router.get("/runs", response_model=list[RunSummary])
    def list_runs() -> Any:
        """The runs in the folder that is served."""
        return run_folders.describe()

    @router.get("/runs/{name}/report", response_class=HTMLResponse)
    def view_report(name: str) -> bytes:
        """A run's report."""
        with about("name"):
            return run_folders.file(name, REPORT).read_bytes()

    @router.post("/runs/{name}/decide", response_model=DecisionReply)
    def decide(name: str, account: DecisionRequest) -> Any:
        """One session's orders, from the latest data on the server."""
        return run_folders.decide(name, **account.model_dump()).as_json()

    @router.post("/score", response_model=ScoreReply)
    def score_news(news: ScoreRequest) -> Any:
        """The features of each ticker's news of one session."""
        if scorer is None:
            return refusal(409, [("model", "No model is loaded. Start the service with --model.")])
        with about("days"):
            table = scorer.score([day.ticker_day() for day in news.days])
        origin = scorer.provenance.model_dump(include={"model", "prompt_version"})
        return origin | {"scores": table.to_dict("records")}

    return router


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            return refusal(422, [(_field(fault), fault["msg"]) for fault in error.errors()])
        case Refusal():
            return refusal(422, [(error.field, str(error))])
        case UnknownRun():
            return refusal(404, [("name", "There is no such run or report. See /runs.")])
        case _:
            return too_busy()


def _field(fault: dict[str, Any]) -> str:
    """Such as "days.0.ticker"."""
    place = [] if fault["type"] == "json_invalid" else fault["loc"][1:]
    # What follows "cash" is the member of its union that was tried.
    return ".".join(map(str, place[:1] if place and place[0] == "cash" else place)) or "body"
