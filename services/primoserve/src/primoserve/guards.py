"""What a request must pass before it reaches a route, and the one form of a refusal."""

import json
import secrets
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
MAX_REQUESTS = 256
MAX_FAULTS = 20
OPEN_PATHS = {"/health", "/docs", "/openapi.json"}


def refusal(status: int, faults: Iterable[tuple[str, str]], **headers: str) -> Response:
    # As ASCII, because a message can quote text from the request that UTF-8 cannot encode.
    detail = [{"field": field, "message": message} for field, message in faults][:MAX_FAULTS]
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(json.dumps({"detail": detail}), status, named, "application/json")


def too_busy() -> Response:
    return refusal(429, [("request", "The queue is full. Try again shortly.")], retry_after="1")


class Gate:
    """Checks the token before any body is read, and bounds the requests in progress."""

    def __init__(self, app: ASGIApp, token: str | None, max_requests: int) -> None:
        self.app, self.token, self.free = app, token, max_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            await self.app(scope, receive, send)
        elif self.token and not _bears(scope, self.token):
            fault = ("authorization", "Send the header `Authorization: Bearer TOKEN`.")
            await refusal(401, [fault], www_authenticate="Bearer")(scope, receive, send)
        elif not self.free:
            await too_busy()(scope, receive, send)
        else:
            self.free -= 1
            try:
                await self.app(scope, receive, send)
            finally:
                self.free += 1


def _bears(scope: Scope, token: str) -> bool:
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
