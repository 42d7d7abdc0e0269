"""Access tokens by OAuth2's client credentials grant (RFC 6749, section 4.4), kept on the node."""

import asyncio
import re
import time
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

from pydantic import BaseModel, Field, ValidationError

from jobs.actions.attempt import Failure, Unreachable
from jobs.actions.curl import Route
from jobs.actions.http_client import Exchange, address
from jobs.specs.connection import OAuth2

FETCH_SECONDS = 30
LARGEST_REPLY = 100_000
# A token is renewed when this share of its life is left, or this many seconds if that is sooner.
RENEW_SHARE, RENEW_SECONDS = 0.25, 60


class TokenReply(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = Field(None, ge=0, allow_inf_nan=False)


class Token(NamedTuple):
    value: str
    renew_at: float


class Tokens:
    """Every call that needs a new token waits for the same request."""

    def __init__(self, settings: OAuth2, route: Route) -> None:
        self._settings, self._route = settings, route
        self._token = Token("", 0)
        self._fetching: asyncio.Task[str] | None = None

    async def get(self, refused: str | None = None) -> str:
        if self._token.value == refused:
            self._token = Token("", 0)
        if time.monotonic() < self._token.renew_at:
            return self._token.value
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
            # If every call has been stopped, nobody else looks at its error.
            self._fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._fetching)

    async def _fetch(self) -> str:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                reply = _read(*await self._ask())
        except (Failure, TimeoutError) as error:
            cause = str(error) or f"no reply within {FETCH_SECONDS} s"
            raise Unreachable(f"no access token: {cause}") from None
        life = reply.expires_in or 3600
        self._token = Token(
            reply.access_token, asked_at + life - min(life * RENEW_SHARE, RENEW_SECONDS)
        )
        return reply.access_token

    async def _ask(self) -> tuple[int, bytes]:
        given, body = self._settings, bytearray()
        form = {
            "grant_type": "client_credentials",
            "scope": given.scope,
            "audience": given.audience,
        }
        headers = {
            "User-Agent": "Tickwell",
            "Accept": "application/json",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        if given.credentials_in == "body":
            form |= {"client_id": given.client_id, "client_secret": given.client_secret}
        else:
            login = f"{quote_plus(given.client_id)}:{quote_plus(given.client_secret)}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"

        def keep(data: bytes) -> None:
            body.extend(data[: LARGEST_REPLY - len(body)])

        content = urlencode({name: value for name, value in form.items() if value}).encode()
        request = Exchange("POST", address(given.token_url), headers, content, self._route)
        return (await request.send(lambda _: keep)).status, bytes(body)


def _read(status: int, body: bytes) -> TokenReply:
    """An error never quotes the reply, which may hold a token, but for its standard code."""
    if status // 100 != 2:
        code = re.search(rb'"error"\s*:\s*"([a-z_]{1,40})"', body)
        raise Failure(
            f"the token URL answered {status}" + (f" ({code[1].decode()})" if code else "")
        )
    with suppress(ValidationError):
        return TokenReply.model_validate_json(body)
    raise Failure("the token URL's reply has no usable access_token")


@lru_cache(maxsize=256)
def tokens_for(settings: OAuth2, route: Route) -> Tokens:
    """`settings` has its secrets filled in, so a changed one gets a new token."""
    return Tokens(settings, route)
