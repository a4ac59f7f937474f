"""Getting one whole reply from a chat API, whether or not its model reasons first."""

import time
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl

from sma._utils.errors import SMAError, require

if TYPE_CHECKING:
    from openai import OpenAI

_REST = 30  # Seconds without a call after one that got no reply, so that time-outs do not add up.


class Address(Protocol):
    url: str
    model: str
    key: str | None
    timeout: float


class Endpoint:
    """Requests are greedy and limited in length, until the model turns out to be one that reasons.

    Such a model either refuses both options, or spends the limit before it has begun its reply.
    """

    def __init__(self, address: Address) -> None:
        self._address, self._reasons, self._resting_until = address, False, 0.0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._resting_until

    def reply(self, instruction: str, text: str, tokens: int) -> str:
        import openai

        text = text.encode(errors="replace").decode()  # No request takes a lone surrogate.
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
        try:
            reply, cut = self._limited(messages, tokens) or self._request(messages)
        except openai.OpenAIError as error:
            self._resting_until = time.monotonic() + _REST
            refused = isinstance(error, openai.APIStatusError) and error
            cause = f"status {refused.status_code}: {refused.body}" if refused else error
            raise SMAError(
                f"The LLM gave no reply ({' '.join(str(cause).split())[:500]})."
            ) from error
        require(not cut, "The LLM's reply was cut off at its limit of tokens.")
        require(reply, "The LLM's reply is empty.")
        return reply

    def _limited(self, messages: Any, tokens: int) -> tuple[str, bool] | None:
        import openai

        if not self._reasons:
            try:
                reply, cut = self._request(messages, max_tokens=tokens, temperature=0)
            except openai.BadRequestError as error:
                if not any(option in str(error.body) for option in ("max_tokens", "temperature")):
                    raise
            else:
                if reply or not cut:
                    return reply, cut
        self._reasons = True
        return None

    def _request(self, messages: Any, **options: Any) -> tuple[str, bool]:
        """The reply without the model's thoughts, and whether it was cut off."""
        own = self._address
        create = _client(own.url, own.key).chat.completions.create
        try:
            done = create(model=own.model, messages=messages, timeout=own.timeout, **options)
            choice = done.choices[0]
            # Some chat templates open the thought themselves, so that only its end is sent.
            reply = (choice.message.content or "").rpartition("</think>")[2].partition("<think>")[0]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise SMAError("The LLM's reply is not a chat completion.") from error
        filtered = choice.finish_reason == "content_filter"
        require(not filtered, "The LLM's reply was cut off by its content filter.")
        return reply.strip(), choice.finish_reason == "length"


@lru_cache(maxsize=8)
def _client(url: str, key: str | None) -> "OpenAI":
    from openai import OpenAI

    base, _, query = url.partition("?")
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    headers["Authorization"] = f"Bearer {key or 'none'}"
    if key and "api-version=" in query:
        headers["api-key"] = key  # Azure's.

    class Client(OpenAI):
        """The package's own headers take in OPENAI_ variables, which are meant for OpenAI alone."""

        @property
        def default_headers(self) -> dict[str, Any]:
            return {"User-Agent": self.user_agent, **headers}

    return Client(
        base_url=base.rstrip("/").removesuffix("/chat/completions"),
        api_key=key or "none",  # Or the package would send OPENAI_API_KEY, whoever is asked.
        default_query=dict(parse_qsl(query)),
    )
