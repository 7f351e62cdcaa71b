"""Asking a LangChain chat model for scores, by JSON schema."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import OpenAIRefusalError
from pydantic import SecretStr

from primogpt.prompts.answers import Scores, json_schema
from primogpt.prompts.parsing import check_answer
from primogpt.prompts.template import instruction
from primogpt.remote.calls import SERVER_KEY, Caller, Patiently, server_address
from qtcore.errors import InputError
from qtcore.remote import read_key
from qtcore.schema import Schema

ANSWER_ATTEMPTS = 3

_CORRECTION = HumanMessage("Reply with the JSON object alone, and keep every value on its scale.")
# What the clients raise when a reply is not a completion, or its content is not the scores.
_BAD_ANSWERS = (
    *(ValueError, TypeError, LookupError, AttributeError),
    *(openai.LengthFinishReasonError, openai.ContentFilterFinishReasonError, OpenAIRefusalError),
)


def server_chat(url: str, model: str, **options: Any) -> ChatOpenAI:
    """A model behind an OpenAI-compatible server."""
    return ChatOpenAI(
        model=model,
        base_url=str(server_address(url)),
        api_key=SecretStr(read_key(SERVER_KEY) or "none"),
        timeout=None,
        max_retries=0,
        use_responses_api=False,
        **options,
    )


class Asker:
    """`name` stands for the model in messages, and `student` picks the form of the answer."""

    def __init__(
        self, chat: BaseChatModel, name: str, schema: Schema, student: bool, concurrency: int
    ) -> None:
        keys = [value.get_secret_value() for _, value in chat if isinstance(value, SecretStr)]
        if isinstance(chat, ChatOpenAI) and not all(k.isascii() and k.isprintable() for k in keys):
            raise InputError(
                f"The key for {name} holds characters that no key has, such as a line ending. "
                "Set it again."
            )
        self.name, self._caller = name, Caller(name, keys, concurrency)
        self._chat, self._schema, self._student = chat, schema, student
        self._model = self._as_given = self._structured(chat)

    def ask(self, questions: Iterable[str]) -> Iterator[tuple[int, Scores | None]]:
        """Each question's number and scores as they arrive; None if no answer was valid."""
        return self._caller.map(self._answer, questions)

    def _structured(self, chat: BaseChatModel) -> Any:
        options: dict[str, Any] = {"strict": True} if isinstance(chat, ChatOpenAI) else {}
        try:
            return chat.with_structured_output(json_schema(self._schema, self._student), **options)
        except NotImplementedError:
            raise InputError(
                f"{self.name} has no structured output. Choose another model."
            ) from None

    def _answer(self, question: str, patiently: Patiently) -> Scores | None:
        messages = [SystemMessage(instruction(self._schema)), HumanMessage(question)]
        for attempt in range(ANSWER_ATTEMPTS):
            try:
                asked = [*messages, _CORRECTION] if attempt else messages
                return check_answer(patiently(partial(self._invoke, asked)), self._schema)
            except _BAD_ANSWERS:
                continue
        return None

    def _invoke(self, messages: list[BaseMessage]) -> object:
        model = self._model
        try:
            return model.invoke(messages)
        except Exception as error:  # each provider has its own class
            is_refused = getattr(error, "status_code", None) in (400, 422)
            if not (is_refused and "temperature" in str(error) and model is self._as_given):
                raise
        # Reasoning models take no temperature, and nothing but their refusal tells which they are.
        self._model = self._structured(self._chat.model_copy(update={"temperature": None}))
        return self._model.invoke(messages)
