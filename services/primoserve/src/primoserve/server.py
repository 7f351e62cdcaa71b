"""Start the service."""

import socket
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from primoserve.app import create_app
from primoserve.runs import DataFiles
from qtcore.errors import InputError
from qtcore.progress import console
from qtcore.schema import SchemaSource

MIN_TOKEN_LENGTH = 16


def serve(
    runs: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    data: DataFiles | None = None,
    model: str | Path | None = None,
    schema: SchemaSource | None = None,
    soft: bool = False,
    day_tokens: int | None = None,
    allow_unknown_prompt: bool = False,
) -> None:
    """Serve decisions, reports and news scores over HTTP until interrupted.

    Parameters
    ----------
    runs
        The folder that holds the run folders.
    host
        The address to listen on. Any other than a loopback address needs a `token`.
    port
        The port to listen on. With 0, a free one is picked.
    token
        The bearer token that requests must carry: 16 or more ASCII characters without spaces.
    data
        The latest data. By default each run reads its own study's files.
    model
        The hub name or folder of the model that scores news.
    schema, soft, day_tokens, allow_unknown_prompt
        As for `primogpt.Scorer`.
    """
    check_exposure(host, token)
    scorer = None
    if model:
        from primogpt import Scorer

        scorer = Scorer(
            model,
            schema=schema,
            soft=soft,
            day_tokens=day_tokens,
            allow_unknown_prompt=allow_unknown_prompt,
        )
    app = create_app(runs, data=data, scorer=scorer, token=token, host=host)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"{error.strerror}. Choose another --port or --host.") from None
    with listener:
        # Without this, each reply's body waits some 40 ms for the client to acknowledge its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if scorer:
            scorer.load()
        name = f"[{host}]" if ":" in host else host
        console.print(f"Serving {runs} at http://{name}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def check_exposure(host: str, token: str | None) -> None:
    """Refuse to be reachable from other machines without a token. No name is looked up."""
    try:
        loopback = host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not loopback and not token:
        raise InputError(
            f"{host!r} is not a loopback address, so other machines could call the service. "
            "Set PRIMO_TOKEN to a secret, or leave --host out."
        )
    if token and not (len(token) >= MIN_TOKEN_LENGTH and all("!" <= sign <= "~" for sign in token)):
        raise InputError(
            f"The token must be {MIN_TOKEN_LENGTH} or more ASCII characters without spaces. "
            "Make one with `openssl rand -hex 24`."
        )
