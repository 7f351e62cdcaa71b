"""Asking a LangChain chat model for scores: several calls at once, and patient with failures."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any

import httpx
import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import OpenAIRefusalError
from pydantic import SecretStr

from primogpt.prompts.answers import Scores, answer_schema, check_answer
from qtcore.errors import InputError
from qtcore.remote import excerpt, retry

# OPENAI_API_KEY is for OpenAI alone: it is never sent to a server that the user names.
SERVER_KEY = "PRIMO_API_KEY"
TIMEOUT_SECONDS = 120
CALL_ATTEMPTS = 7
ANSWER_ATTEMPTS = 3
MAX_CONCURRENCY = 512

_CORRECTION = HumanMessage("Reply with the JSON object alone, and keep every value on its scale.")


def server_chat(url: str, model: str, **options: Any) -> ChatOpenAI:
    """A model behind an OpenAI-compatible server, such as vLLM or llama.cpp."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if (
        address.scheme not in ("http", "https")
        or not address.host
        or address.userinfo
        or address.query
    ):
        raise InputError(
            "Give the server's address in the form http://localhost:8000/v1, and any key in "
            f"{SERVER_KEY}."
        )
    return ChatOpenAI(
        model=model,
        base_url=str(address.copy_with(path="/v1") if address.path == "/" else address),
        api_key=SecretStr(os.environ.get(SERVER_KEY, "").strip() or "none"),
        timeout=TIMEOUT_SECONDS,
        max_retries=0,
        use_responses_api=False,
        **options,
    )


class Asker:
    """`name` stands for the model in messages, and `student` picks the form of the answer."""

    def __init__(self, chat: BaseChatModel, name: str, student: bool, concurrency: int) -> None:
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise InputError(f"Choose a concurrency from 1 to {MAX_CONCURRENCY}.")
        is_openai = isinstance(chat, ChatOpenAI)
        options: dict[str, Any] = {"strict": True} if is_openai else {}
        try:
            self._model = chat.with_structured_output(answer_schema(student), **options)
        except NotImplementedError:
            raise InputError(f"{name} has no structured output. Choose another model.") from None
        self._secrets = [v.get_secret_value() for _, v in chat if isinstance(v, SecretStr)]
        if is_openai and not all(key.isascii() and key.isprintable() for key in self._secrets):
            raise InputError(
                f"The key for {name} holds characters that no key has, such as a line ending. "
                f"Set it again: OPENAI_API_KEY, or {SERVER_KEY} for a server of your own."
            )
        self.name = name
        self.concurrency = concurrency

    def ask(self, prompts: Iterable[list[BaseMessage]]) -> Iterator[tuple[int, Scores | None]]:
        """Each prompt's number and scores as they arrive; None if no answer was valid.

        After a failure or Ctrl-C, the calls under way are awaited and yielded, since they are
        paid for, and then the failure is raised.
        """
        waiting = enumerate(prompts)
        running: dict[Future[Scores | None], int] = {}
        failure: BaseException | None = None
        stop = threading.Event()
        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                while True:
                    free = 0 if failure else self.concurrency - len(running)
                    for number, messages in islice(waiting, free):
                        running[pool.submit(self._answer, messages, stop)] = number
                    if not running:
                        break
                    try:
                        done, _ = wait(running, return_when=FIRST_COMPLETED)
                    except KeyboardInterrupt as interrupt:
                        done, failure = set(), interrupt
                    for call in done:
                        number = running.pop(call)
                        if call.exception() is None:
                            yield number, call.result()
                        failure = failure or call.exception()
                    if failure:
                        stop.set()
            finally:
                stop.set()
        if failure:
            raise self._explained(failure) if isinstance(failure, Exception) else failure from None

    def _answer(self, messages: list[BaseMessage], stop: threading.Event) -> Scores | None:
        def pause(seconds: float) -> None:
            if stop.wait(seconds):
                raise InterruptedError

        for attempt in range(ANSWER_ATTEMPTS):
            pause(0)
            try:
                asked = [*messages, _CORRECTION] if attempt else messages
                return check_answer(
                    retry(partial(self._model.invoke, asked), attempts=CALL_ATTEMPTS, sleep=pause)
                )
            except _BAD_ANSWERS:
                continue
        return None

    def _explained(self, error: Exception) -> InputError:
        status = getattr(error, "status_code", None)
        cause = excerpt(f"{type(error).__name__}: {error}", self._secrets)
        remedy = "Check the model's name and the server"
        if status in (401, 403):
            # These replies quote the key, or a part of it.
            cause = f"the key was refused (HTTP {status})"
            remedy = f"Check the provider's key, or {SERVER_KEY} for a server of your own"
        elif status == 429:
            remedy = "Check your quota, or lower --concurrency"
        return InputError(
            f"{self.name} failed: {cause}\n"
            f"{remedy}, and run the command again. The answers so far are kept."
        )


# What the clients raise when a reply is not a completion, or its content is not the scores.
_BAD_ANSWERS = (
    *(ValueError, TypeError, LookupError, AttributeError),
    *(openai.LengthFinishReasonError, openai.ContentFilterFinishReasonError, OpenAIRefusalError),
)
