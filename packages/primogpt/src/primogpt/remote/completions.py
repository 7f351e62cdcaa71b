"""The completions route of vLLM and llama.cpp, which takes token ids and gives their chances."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from queue import SimpleQueue
from typing import Any, NamedTuple

import httpx

from primogpt.remote.calls import SERVER_KEY, server_address
from qtcore.remote import read_key

# The most that vLLM gives by default.
TOP_TOKENS = 20
PROBE_SECONDS = 30


class ServerReplyError(Exception):
    """A reply that is not a success."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"HTTP {response.status_code}: {response.text}")
        self.response, self.status_code = response, response.status_code


class Completion(NamedTuple):
    """The tokens that were generated, and the log-probabilities that each was chosen from."""

    text: str
    tokens: list[int]
    alternatives: list[dict[int, float]]


class CompletionServer:
    """The server at `url`, which calls its model `model`."""

    def __init__(self, url: str, model: str) -> None:
        self.address, self.model, self.key = server_address(url), model, read_key(SERVER_KEY)

    @cached_property
    def slots(self) -> int | None:
        """How many prompts llama.cpp works on at once. None for any other server."""
        root = self.address.path.rstrip("/").removesuffix("/v1")
        slots = self._describe(self.address.copy_with(path=f"{root}/props")).get("total_slots")
        return slots if isinstance(slots, int) and slots > 0 else None

    def takes_tokens(self) -> bool:
        """Whether the server says that it is vLLM or llama.cpp."""
        listing = self._describe(f"{str(self.address).rstrip('/')}/models")
        owners = {one.get("owned_by") for one in listing.get("data", ()) if isinstance(one, dict)}
        return bool(owners & {"vllm", "llamacpp"})

    def connect(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.key or 'none'}"}
        timeout = httpx.Timeout(None, connect=PROBE_SECONDS)
        return httpx.Client(base_url=self.address, headers=headers, timeout=timeout, verify=_tls())

    def complete(
        self, lane: "Lane", prompt: list[int], choices: Sequence[Sequence[int]]
    ) -> Completion:
        """Continue the prompt with one of the choices. Each server ignores the other's fields."""
        spelled = (" ".join(f"<[{token}]>" for token in choice) for choice in choices)
        request = {
            "model": self.model,
            "prompt": prompt,
            "max_tokens": max(map(len, choices)),
            "temperature": 0,
            "logprobs": TOP_TOKENS,
            # llama.cpp
            "grammar": f"root ::= {' | '.join(spelled)}",
            "id_slot": lane.slot,
            # vLLM
            "allowed_token_ids": sorted({token for choice in choices for token in choice}),
            "return_tokens_as_token_ids": True,
        }
        response = _send(lane.client, "POST", "completions", json=request)
        if not response.is_success:
            raise ServerReplyError(response)
        try:
            return _completion(response.json()["choices"][0])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError(
                f"the reply has no token ids with their chances: {response.text}"
            ) from None

    def _describe(self, url: httpx.URL | str) -> dict[str, Any]:
        with self.connect() as client:
            response = _send(client, "GET", url, timeout=PROBE_SECONDS)
        if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:  # it is loading its model
            raise ServerReplyError(response)
        is_object = response.is_success and response.text.startswith("{")
        return response.json() if is_object else {}


class Lane(NamedTuple):
    """A connection, and the slot of llama.cpp that keeps its prompt; -1 stands for any."""

    client: httpx.Client
    slot: int


class Lanes:
    """Lanes that are lent for one day each, so that the server reads a day's prompt only once."""

    def __init__(self, server: CompletionServer, count: int) -> None:
        own_slots = count <= (server.slots or 0)
        self._all = [Lane(server.connect(), n if own_slots else -1) for n in range(count)]
        self._free: SimpleQueue[Lane] = SimpleQueue()
        for lane in self._all:
            self._free.put(lane)

    @contextmanager
    def borrow(self) -> Iterator[Lane]:
        lane = self._free.get()
        try:
            yield lane
        finally:
            self._free.put(lane)

    def close(self) -> None:
        for lane in self._all:
            lane.client.close()


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _send(
    client: httpx.Client, method: str, url: httpx.URL | str, **options: Any
) -> httpx.Response:
    try:
        return client.request(method, url, **options)
    except httpx.TransportError as error:
        raise ConnectionError(error) from None


def _completion(choice: dict[str, Any]) -> Completion:
    logprobs = choice["logprobs"]
    if "content" in logprobs:  # llama.cpp
        tokens = [step["id"] for step in logprobs["content"]]
        tops = [
            {one["id"]: float(one["logprob"]) for one in step["top_logprobs"]}
            for step in logprobs["content"]
        ]
    else:
        tokens = [_token_id(name) for name in logprobs["tokens"]]
        tops = [
            {_token_id(name): float(logprob) for name, logprob in step.items()}
            for step in logprobs["top_logprobs"]
        ]
    if not tokens or len(tops) != len(tokens):
        raise ValueError
    return Completion(choice["text"], tokens, tops)


def _token_id(name: str) -> int:
    _, number = name.split("token_id:")
    return int(number)
