"""A server of the OpenAI-compatible chat protocol. Text goes to the address that the user named, and nowhere else."""

import os
import re
import time
from base64 import b64encode
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from scalecat.errors import RunError, ScalecatError

KEY = "OPENAI_API_KEY"
RETRIES = 5
FIRST_RETRIES = 3  # until the server has answered once, so that a wrong address shows within seconds
LONGEST_WAIT = 120  # seconds. The library obeys Retry-After up to this, and beyond it does not try again
REPLY_TOKENS = 2000  # far more than an answer needs, since some models reason first
FEWEST_COUNTED = 250  # tokens. No context is so small, so a server that reports fewer is not counting
USUAL_CONTEXTS = (2048, 4096, 8192)  # tokens
PROMPT_CUT = "the server cut the prompt"
_ADDRESS = re.compile(r"https?://([^\s/?#\[\]]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:(?P<port>\d+))?([/?]\S*)?")
_LOOPBACK = re.compile(r"(.*\.)?localhost\.?|(::ffff:)?127\.[\d.]+|0\.0\.0\.0|[0:]+1?")


class Reply(NamedTuple):
    text: str = ""
    problem: str = ""  # why the text is of no use


class Unanswered(ScalecatError):
    """One request failed and cost nothing. Others may succeed."""


class Client:
    """Threads may share one. Making it opens no connection."""

    def __init__(self, model: str | None, url: str | None) -> None:
        if not model or not url:
            raise ScalecatError(
                "Name the model with --llm and its server with --llm-url, such as http://localhost:11434/v1 for "
                "Ollama. There is no default server, since the documents are sent to it."
            )
        try:
            import openai
        except ImportError:
            raise ScalecatError("A language model needs its client. Run: pip install 'scalecat[llm]'") from None
        if not (address := _ADDRESS.fullmatch(url)) or int(address["port"] or 0) >= 2**16:
            raise ScalecatError("--llm-url is not an address such as http://localhost:11434/v1. Correct it.")
        key, parts = os.environ.get(KEY, "").strip(), urlsplit(url)
        if not re.fullmatch(r"[!-~]*", key):
            raise ScalecatError(f"{KEY} holds a character that no key has. Set it again.")
        login, _, self.host = parts.netloc.rpartition("@")
        query, login = dict(parse_qsl(parts.query)), unquote(login)
        self.secrets = [key, b64encode(login.encode()).decode(), *login.split(":"), parts.query, *query.values()]
        # A redirect or a proxy would take the text to another machine.
        is_loopback = bool(_LOOPBACK.fullmatch(parts.hostname or ""))
        http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not is_loopback)
        base_url = parts._replace(query="").geturl().removesuffix("/chat/completions")
        self.library = openai.OpenAI(base_url=base_url, api_key=key or "none", default_query=query, http_client=http)
        self.model, self.replies = model, 0
        self.refused: set[str] = set()  # the fields that this server does not take

    def without_secrets(self, text: str) -> str:
        """A server may echo what it was sent. A shorter secret is a placeholder, and would match ordinary words."""
        for secret in self.secrets:
            if len(secret) > 4:
                text = text.replace(secret, "***")
        return text

    def _fields(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Ollama reads only `max_tokens`. Reasoning models refuse that, and any temperature."""
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        fields = {limit: REPLY_TOKENS, "temperature": 0, "response_format": shape}
        return {name: value for name, value in fields.items() if name not in self.refused}

    def ask(self, instructions: str, text: str, schema: dict[str, Any]) -> Reply:
        """The reply is asked to follow the JSON `schema`, and the caller must check that it does."""
        import openai

        messages: Any = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        while True:
            fields, replies_before = self._fields(schema), self.replies
            chat = self.library.with_options(max_retries=RETRIES if self.replies else FIRST_RETRIES).chat
            try:
                response = chat.completions.with_raw_response.create(model=self.model, messages=messages, **fields)
                return self._reply(response.http_response, len(f"{instructions} {text}".split()))
            except openai.APIConnectionError as error:
                cause = self.without_secrets(str(error.__cause__ or error))
                raise RunError(f"Cannot reach {self.host} ({cause}). Check --llm-url and the server") from None
            except openai.APIStatusError as error:
                status, said, wait = error.status_code, error.message, error.response.headers.get("retry-after", "")
                blamed = error.param or re.sub(r"(?i)json.schema", "response_format", said)
            is_rejected = status in (400, 413, 422)
            if is_rejected and (field := next((name for name in fields if name in blamed), None)):
                self.refused.add(field)
            elif is_rejected and self.replies:  # Other texts were taken, so it is this one.
                return Reply(problem="refused")
            elif status == 429 and self.replies > replies_before and wait.isdecimal() and int(wait) <= LONGEST_WAIT:
                time.sleep(int(wait))  # The library has given up, but only because other threads took the turns.
            else:
                raise self._error(status, said)

    def _error(self, status: int, said: str) -> ScalecatError:
        if status in (401, 403):  # The server's words are left out, since they may quote a part of the key.
            return ScalecatError(f"{self.host} refused the key (status {status}). Set {KEY} to a key for this model.")
        if status < 400:
            return ScalecatError(f"{self.host} redirects, which is not followed. Give the final address as --llm-url.")
        problem = f"{self.host} answered: {self.without_secrets(said)[:300]}."
        if status == 429:
            return RunError(f"{problem} Wait for its limit to pass, or raise your quota")
        kind = Unanswered if status >= 500 or status in (400, 408, 413, 422) else ScalecatError
        return kind(f"{problem} Check the server, the name after --llm, and --llm-url, which usually ends in /v1.")

    def _reply(self, response: Any, words_sent: int) -> Reply:
        try:
            body = response.json()
            message, ending = body["choices"][0]["message"], body["choices"][0].get("finish_reason")
            text, is_refused = str(message.get("content") or ""), message.get("refusal") or ending == "content_filter"
            tokens_read = int((body.get("usage") or {}).get("prompt_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unanswered(f"{self.host} sent no chat reply. Check --llm-url, which usually ends in /v1.") from None
        self.replies += 1
        # Ollama cuts silently. Then it has read a full context, or fewer tokens than there were words.
        if tokens_read in USUAL_CONTEXTS or FEWEST_COUNTED <= tokens_read < words_sent:
            return Reply(problem=PROMPT_CUT)
        if is_refused:
            return Reply(problem="refused")
        return Reply(problem="cut off") if ending == "length" else Reply(text)
