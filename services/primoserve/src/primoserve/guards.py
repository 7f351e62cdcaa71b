"""What a request must pass before it reaches a route, and the one form of a refusal."""

import base64
import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
MAX_REQUESTS = 256
MAX_FAULTS = 20
OPEN_PATHS = {"/health", "/docs", "/openapi.json"}
# A link cannot carry a header, so for these pages a browser asks for the token as a password.
PAGES = re.compile(r"/|/runs/[^/]+/report")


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
            await _unauthorised(scope)(scope, receive, send)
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
    # A browser sends a password with other sites' requests too, so it opens nothing but the pages.
    if scheme.lower() == "basic" and _is_page(scope):
        with suppress(ValueError):
            password = base64.b64decode(given).partition(b":")[2]
            return secrets.compare_digest(password, token.encode())
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())


def _is_page(scope: Scope) -> bool:
    return scope["method"] == "GET" and bool(PAGES.fullmatch(scope["path"]))


def _unauthorised(scope: Scope) -> Response:
    remedy, challenge = "Send the header `Authorization: Bearer TOKEN`.", "Bearer"
    if _is_page(scope):
        remedy += " In a browser, give the token as the password, with any user name."
        challenge = 'Basic realm="Primo"'
    return refusal(401, [("authorization", remedy)], www_authenticate=challenge)
