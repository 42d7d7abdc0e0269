"""Jobs with webhooks, and the headers with which each kind of sender calls them."""

import hmac
import json
from base64 import b64encode
from datetime import UTC, datetime

from django.test import Client
from standardwebhooks import Webhook

from jobs.operations.secrets import set_secret
from tests.rig.jobs import ADMIN, save

SECRET = f"whsec_{b64encode(b'the secret of these webhooks').decode()}"


def webhook(secret="HOOK", **settings):
    return {"webhook": {"secret": f"${{{{ secrets.{secret} }}}}", **settings}}


def hooked(*triggers, **settings):
    set_secret(ADMIN, "HOOK", SECRET)
    return save("job", *(triggers or [webhook()]), **settings)


def bearer(body=b"", key="", secret=SECRET):
    return {"Authorization": f"Bearer {secret}", "Idempotency-Key": key}


def github(body, key="", secret=SECRET):
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": key}


def standard(body, key="", secret=SECRET, at=None):
    at, key = at or datetime.now(UTC), key or "msg_1"
    signature = Webhook(secret).sign(key, at, body.decode())
    sent = str(int(at.timestamp()))
    return {"webhook-id": key, "webhook-timestamp": sent, "webhook-signature": signature}


def post(body, headers, job="default/job", kind="application/json"):
    client = Client(enforce_csrf_checks=True)
    return client.generic("POST", f"/hooks/{job}", body, kind, headers=headers)


def send(body=b"{}", sender=bearer, job="default/job", **options):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return post(body, sender(body, **options), job)
