"""Carries a command's requests to a server, and says in words why one got no answer.

A request that may have arrived is sent again only if that is harmless: it reads, or it has an
Idempotency-Key. No redirect is followed, because the token would go with it.
"""

import json
import ssl
import time
from http.client import HTTPException, HTTPResponse
from io import BytesIO
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler
from urllib.request import Request as HttpRequest

from jobs.exceptions import Forbidden, Refusal
from jobs.management.api import Reply, Request, Unavailable
from jobs.management.progress import working
from jobs.management.terminal import remark

API_ROOT = "/api/v1"
PASSING_STATUSES = (429, 502, 503, 504)
RETRY_SECONDS = 0.5
UNCERTAIN = "The change may or may not have been made: check before you repeat it."


class Remote:
    is_remote = True
    poll_seconds = 0.5

    def __init__(self, url: str, token: str, timeout: float) -> None:
        """`timeout` is how long the server may be silent. A slow link can take any time."""
        self.url, self._token, self._timeout = _checked_url(url), _checked_token(token), timeout
        self._has_answered = False
        # Unlike `build_opener`, this has no handler that follows redirects or raises on a status.
        self._opener = OpenerDirector()
        for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler()):
            self._opener.add_handler(handler)

    def send(self, request: Request) -> Reply:
        is_read = request.method == "GET" or "dry_run=True" in request.query.split("&")
        try:
            return self._send_until_answered(request, is_read)
        except KeyboardInterrupt:
            if not is_read:
                remark(UNCERTAIN)
            raise

    def _send_until_answered(self, request: Request, is_read: bool) -> Reply:
        is_repeatable = is_read or "Idempotency-Key" in request.headers
        is_in_doubt, deadline = False, None
        try:
            while True:
                try:
                    with working(f"Waiting for {self.url}"):
                        reply = self._exchange(request)
                except Unavailable as error:
                    is_in_doubt |= error.may_have_arrived and not is_read
                    # A server that never answered is reported at once. Others may be restarting.
                    again = is_repeatable and error.may_pass and (self._has_answered or is_in_doubt)
                    if not again or (deadline and time.monotonic() > deadline):
                        raise
                    if not deadline:
                        deadline = time.monotonic() + self._timeout
                        remark(f"{error} Trying again for up to {self._timeout:g} s.")
                    time.sleep(RETRY_SECONDS)
                else:
                    self._has_answered = True
                    return reply
        except Refusal as error:
            if is_in_doubt:  # A refusal of the repeat says nothing of the first request.
                raise Unavailable(f"{error}\n{UNCERTAIN}", may_have_arrived=True) from error
            if isinstance(error, Unavailable):
                error.may_have_arrived = False  # A read changes nothing, even if it arrived.
            raise

    def _exchange(self, request: Request) -> Reply:
        address = f"{self.url}{API_ROOT}/{request.path}?{request.query}".removesuffix("?")
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "tickwell"}
        if request.body:
            headers["Content-Type"] = "application/json"
            headers["Content-Length"] = str(len(request.body))
        # A stream is sent in blocks, and the timeout is then for each block and not for them all.
        body = BytesIO(request.body) if request.body else None
        asked = HttpRequest(address, body, headers | {**request.headers}, method=request.method)
        try:
            with self._opener.open(asked, timeout=self._timeout) as response:
                content = response.read()
        except URLError as error:  # urllib raises this only until the last byte is sent.
            raise self._unreachable(error.reason) from error
        except TimeoutError as error:
            cause = f"sent nothing for {self._timeout:g} s. TICKWELL_TIMEOUT sets that limit."
            raise Unavailable(f"{self.url} {cause}", may_have_arrived=True) from error
        except (OSError, HTTPException) as error:
            cause = f"The connection to {self.url} broke before a whole reply came."
            if (
                not self._has_answered
                and isinstance(error, ConnectionError)
                and self.url.startswith("http:")
            ):
                cause += " It may speak only HTTPS."
            raise Unavailable(cause, may_have_arrived=True) from error
        self._check(request, response, content)
        return Reply(response.status, content, response.headers["Tickwell-Warnings"])

    def _unreachable(self, error: object) -> Unavailable:
        match error:
            case ssl.SSLCertVerificationError():
                cause = (
                    f"its certificate is not trusted ({error.verify_message.rstrip('.')}). "
                    "SSL_CERT_FILE can name a file with your own authority's"
                )
            case ssl.SSLEOFError() | BrokenPipeError() | ConnectionResetError():
                cause = "it closed the connection before the whole request was sent"
            case ssl.SSLError():
                cause = f"TLS failed ({error.reason}). If it speaks plain HTTP, write http://"
            case TimeoutError():
                cause = f"no answer in {self._timeout:g} s"
            case _:
                cause = getattr(error, "strerror", None) or str(error)
        return Unavailable(f"Cannot reach {self.url}: {cause}.", may_have_arrived=False)

    def _check(self, request: Request, response: HTTPResponse, content: bytes) -> None:
        """Raises unless this is the API's verdict on what was asked, for a token that it knows."""
        status, kind = response.status, response.headers.get_content_type()
        is_json = kind == "application/json" and content.startswith((b"{", b"["))
        if status == 204 or (status < 300 and (is_json or kind == "application/yaml")):
            return
        if 300 <= status < 400:
            target = response.headers.get("Location", "nowhere").partition("?")[0]
            root, is_the_api, _ = target.partition(f"{API_ROOT}/")
            advice = (
                "If that is your Tickwell server, set TICKWELL_URL to it."
                if is_the_api
                else "Check TICKWELL_URL. A proxy that signs people in must let /api/ through."
            )
            raise Refusal(f"{self.url} redirects to {root}, and the token is not sent on. {advice}")
        detail = _detail_in(content)
        if detail is None or status >= 500:
            said = f": {detail}." if detail else f" {response.reason}{_whose(status)}"
            raise Unavailable(
                f"{self.url} answered {status}{said}",
                may_have_arrived=status >= 500,
                may_pass=status in PASSING_STATUSES,
            )
        if status == 401:
            raise Refusal(f"{self.url} {_why_unknown(detail)}")
        if status == 403:
            raise Forbidden(f"TICKWELL_TOKEN does not allow this: {detail}")
        if detail == "bad request":  # Django's own words, from before any view.
            raise Refusal(f"{self.url} answered 400. Is that host in its TICKWELL_ALLOWED_HOSTS?")
        if detail in ("not found", "method not allowed"):
            raise Refusal(
                f"{self.url} has no {request.method} {request.path}. "
                "It may be an older version than this command."
            )


def _detail_in(content: bytes) -> str | None:
    """None unless it is an error of the API's."""
    try:
        error = json.loads(content)
    except ValueError:
        return None
    is_ours = isinstance(error, dict) and {"detail", "errors"} <= error.keys()
    return str(error["detail"]) if is_ours else None


def _whose(status: int) -> str:
    if status == 413:
        return ": a proxy in front of Tickwell takes no request this large."
    if status in PASSING_STATUSES:
        return ", as a proxy does when Tickwell is away or busy."
    return ", and not as Tickwell's API does. Check TICKWELL_URL, and any proxy on the way."


def _why_unknown(detail: str) -> str:
    if detail.startswith("this needs a token"):
        return "got no token. A proxy on the way may drop the Authorization header."
    return "does not accept TICKWELL_TOKEN: it is unknown, expired or revoked."


def _checked_url(url: str) -> str:
    """No message repeats it, since a token or a password may have been put there."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not (is_valid and url.isascii() and url.isprintable()) or set(url) & set(" @?#"):
        raise Refusal(
            "Set TICKWELL_URL to the dashboard's address, such as https://tickwell.example.com, "
            "with no user name, password or query."
        )
    return url.rstrip("/").removesuffix(API_ROOT)


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Refusal("Set TICKWELL_TOKEN to what `tickwell token NAME --role ROLE` printed.")
    return token
