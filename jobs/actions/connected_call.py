"""A call through a connection, whose credentials go only to addresses under its base."""

import re
import time
from urllib.parse import unquote

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.curl import Reader, Reply, Route
from jobs.actions.http_client import Address, Exchange, address, read_authority
from jobs.actions.oauth2 import tokens_for
from jobs.actions.output import Output, masked_json
from jobs.actions.outputs import Outputs
from jobs.actions.placeholders import OPENING, fill
from jobs.actions.signing import signature
from jobs.specs.addresses import filled_header
from jobs.specs.credentials import PLAIN_HEADERS, SHORTEST_ECHO

# Servers differ in how often they decode a path, and in what else they take for a segment's end.
STEP_UP = re.compile(r"(^|[/\\])\.\.[\s\0]*($|[/\\;?#])")
MOST_DECODINGS = 4


class ConnectedCall(Exchange):
    def __init__(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None, attempt: Attempt
    ) -> None:
        assert attempt.connection
        self._attempt, self._connection = attempt, attempt.connection
        connection = self._connection
        self._base = address(connection.url)
        own = {k.title(): filled_header(k, v, attempt) for k, v in connection.headers.items()}
        route = Route(
            read_authority(connection.ca_file) if connection.ca_file else b"",
            fill(connection.client_cert or "", attempt).encode(),
            fill(connection.proxy or "", attempt),
        )
        to = address(joined(connection.url, path))
        super().__init__(method, to, headers | own, body, route)
        # Whoever reads the output may not see the connection, and a reply may quote its headers.
        self._credentials = [attempt.secrets[name] for name in connection.secrets] + [
            text
            for name, text in connection.headers.items()
            if name.lower() not in PLAIN_HEADERS and OPENING not in text
            if len(text) >= SHORTEST_ECHO
        ]
        self._hide(*self._credentials)

    def _hide(self, *texts: str) -> None:
        """No reply has been kept yet, so the output can be replaced by one that masks more."""
        self._attempt.output = Output([*self._attempt.output.secrets, *texts])

    def without_credentials(self, outputs: Outputs | None) -> Outputs | None:
        """A later step could send anywhere what a reply has quoted."""
        masked: Outputs | None = masked_json(outputs, self._credentials)
        return masked

    def turn_to(self, to: Address, for_any_host: dict[str, str]) -> None:
        if not _is_under(self._base, to):
            raise Failure(f"redirected out of the connection {self._connection.name}")
        self.to = to

    async def send(self, reader: Reader) -> Reply:
        if not _is_under(self._base, self.to):
            raise Failure(f"the path leads out of the connection {self._connection.name}")
        if not (oauth2 := self._connection.oauth2):
            return await self._send_signed(reader)
        filled = {key: fill(value, self._attempt) for key, value in oauth2 if value}
        tokens = tokens_for(oauth2.model_copy(update=filled), self.route)
        token = self._use(await tokens.get())
        reply = await self._send_signed(lambda status: None if status == 401 else reader(status))
        if reply.status != 401:
            return reply
        self._use(await tokens.get(refused=token))
        return await self._send_signed(reader)

    def _use(self, token: str) -> str:
        self.headers["Authorization"] = f"Bearer {token}"
        self._credentials.append(token)
        self._hide(token)
        return token

    async def _send_signed(self, reader: Reader) -> Reply:
        if template := self._connection.signing_secret:
            key, now = self._attempt.key, str(int(time.time()))
            try:
                signed = signature(fill(template, self._attempt), key, now, self.body or b"")
            except ValueError as error:
                raise Failure(str(error)) from None
            self.headers |= {
                "Webhook-Id": key,
                "Webhook-Timestamp": now,
                "Webhook-Signature": signed,
            }
        return await super().send(reader)


def joined(base: str, path: str) -> str:
    """With no path it is the base itself, with or without a last slash as that has it."""
    return base + path if path[:1] in ("", "?") else f"{base.rstrip('/')}/{path.removeprefix('/')}"


def _is_under(base: Address, to: Address) -> bool:
    root, url = base.without_login.rstrip("/"), to.without_login.partition("?")[0]
    path = url.removeprefix(root)
    if to.login or not url.startswith(root) or path[:1] not in ("", "/"):
        return False
    for _ in range(MOST_DECODINGS):
        path = unquote(path)
    return path == unquote(path) and not STEP_UP.search(path)
