"""A valid connection, defined once for the browser, the admin, the API and job files."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobs.actions.placeholders import OPENING, mistakes_in, names_in, references_in
from jobs.exceptions import Place, Problem
from jobs.specs.addresses import Headers, WebAddress, is_one_secret
from jobs.specs.names import Name
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import strings_in, unstorable


def _is_a_secret(text: str) -> str:
    if not is_one_secret(text.strip()):
        raise ValueError("must be stored as a secret, and given as ${{ secrets.NAME }}")
    return text.strip()


def _is_a_base(url: str) -> str:
    parts = urlsplit(url)
    if OPENING in url or parts.username or "?" in url or "#" in url:
        raise ValueError("must be a plain address, with no password, query or placeholder")
    return url


SecretReference = Annotated[str, AfterValidator(_is_a_secret)]
Groups = Annotated[list[Name], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class OAuth2(Strict):
    """The client credentials grant."""

    token_url: WebAddress = Field(description="Where to get access tokens.")
    client_id: str = Field(min_length=1, description="The client's name there.")
    client_secret: SecretReference = Field(description="Such as ${{ secrets.CLIENT }}.")
    scope: str | None = Field(None, description="The scopes to ask for, with spaces between.")
    audience: str | None = Field(None, description="For providers that want one, such as Auth0.")
    credentials_in: Literal["header", "body"] = Field(
        "header", description="Where the token request carries the id and the secret."
    )


class ConnectionSpec(Strict):
    name: Name = Field(description="What jobs and tasks call it.")
    url: Annotated[WebAddress, AfterValidator(_is_a_base)] = Field(
        description="A call's url is a path under this, and can't leave it."
    )
    groups: Groups = Field([], description="Whose editors may use it. Default: only admins.")
    messages: bool = Field(
        False, description="Tasks from RabbitMQ, in those groups, may use it too."
    )
    pool: Name | None = Field(None, description="Every call through it uses this pool.")
    headers: Headers = Field({}, description="Sent with every call. A job can't replace them.")
    oauth2: OAuth2 | None = None
    client_cert: SecretReference | None = Field(
        None, description="A secret that holds a certificate and its key, as PEM."
    )
    ca_file: str | None = Field(None, description="A PEM file on the node with a CA to trust too.")
    proxy: WebAddress | None = Field(None, description="Such as http://proxy:3128.")
    signing_secret: SecretReference | None = Field(
        None, description="A secret (whsec_…) with which calls are signed, as Standard Webhooks."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        problems = list(unstorable(self.definition))
        for place, text in self.templates():
            problems += [Problem(place, mistake) for mistake in mistakes_in(text)]
            if any(source != "secrets" for source, _ in references_in(text)):
                problems.append(Problem(place, "a connection's placeholders can only be secrets"))
        if self.oauth2 and "authorization" in map(str.lower, self.headers):
            problems.append(Problem(("headers",), "can't have Authorization, which oauth2 sets"))
        if problems:
            refuse(*problems)
        return self

    def templates(self) -> Iterator[tuple[Place, str]]:
        filled = ("headers", "oauth2", "client_cert", "proxy", "signing_secret")
        return strings_in({key: self.definition[key] for key in filled if key in self.definition})

    @cached_property
    def secrets(self) -> frozenset[str]:
        return frozenset(name for _, text in self.templates() for name in names_in(text, "secrets"))

    @cached_property
    def definition(self) -> dict[str, Any]:
        return self.written()
