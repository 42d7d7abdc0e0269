"""Credentials, encrypted with the cluster's key. Only a node that is about to use one reads it."""

from base64 import urlsafe_b64encode
from collections.abc import Iterable
from functools import lru_cache
from secrets import token_urlsafe
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac

from jobs.exceptions import Refusal

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

# The prefix of the secrets that hold alert channels' addresses. A placeholder can't contain a
# colon, so no job can read them.
OWN_SECRET = "channel:"
# It encrypts outputs, so that a new cluster key need not be applied to the whole history.
OUTPUTS_KEY = "key:outputs"


@lru_cache(maxsize=2)
def cipher(*keys: str) -> "MultiFernet":
    from cryptography.fernet import Fernet, MultiFernet

    derived = (salted_hmac("tickwell.secrets", "", key, algorithm="sha256") for key in keys)
    return MultiFernet([Fernet(urlsafe_b64encode(key.digest())) for key in derived])


def cluster_keys() -> list[str]:
    """The one to encrypt with, then the one before it while the key is being rotated."""
    return [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]


def decrypt(name: str, sealed: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return cipher(*cluster_keys()).decrypt(sealed).decode()
    except InvalidToken:
        raise Refusal(f"the secret {name} was stored under another key: set it again") from None


class Secret(models.Model):
    name = models.TextField(unique=True)
    sealed = models.TextField(editable=False)
    updated_at = models.DateTimeField(auto_now=True)
    updated_by = models.TextField()

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, names: Iterable[str]) -> dict[str, "Secret"]:
        return Secret.objects.in_bulk(list(names), field_name="name")

    @classmethod
    def listed(cls) -> "models.QuerySet[Secret]":
        """Without those that Tickwell keeps for itself."""
        return cls.objects.exclude(name__contains=":").defer("sealed")

    @classmethod
    def for_outputs(cls) -> "Secret":
        if not (found := cls.objects.filter(name=OUTPUTS_KEY).first()):
            new = cls(name=OUTPUTS_KEY, updated_by="Tickwell")
            new.seal(token_urlsafe())
            Secret.objects.bulk_create([new], ignore_conflicts=True)
        return found or cls.objects.get(name=OUTPUTS_KEY)

    def seal(self, value: str) -> None:
        self.sealed = cipher(*cluster_keys()).encrypt(value.encode()).decode()

    def reveal(self) -> str:
        return decrypt(self.name, self.sealed)


def outputs_key() -> str:
    return Secret.for_outputs().reveal()
