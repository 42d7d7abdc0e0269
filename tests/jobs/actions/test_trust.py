"""Jobs, alerts and single sign-on trust the same authorities."""

import subprocess
import sys
from contextlib import closing

import pytest

from tests.rig.proxy import Proxy
from tests.rig.target import Target
from tests.rig.tls import Authority

EACH_KIND_OF_CALL = """
import asyncio, sys, django
django.setup()
import requests
from jobs.actions.attempt import Attempt
from jobs.actions.http import HttpAction
from jobs.actions.output import Output
from jobs.alerts.delivery import deliver
from jobs.models import Channel, Message, Secret
from scheduler_site.accounts.single_sign_on import _asking_the_provider

def job(url):
    attempt = Attempt(1, "key", 1, "job", "", {}, {}, None, Output())
    asyncio.run(HttpAction(url=f"{url}/job").perform(attempt))

def alert(url):
    (secret := Secret()).seal(url.replace("https", "jsons") + "/alert")
    deliver(Channel(secret=secret), Message(title="t", body="b", tone="failure"))

def sign_on(url):
    with _asking_the_provider():
        requests.get(f"{url}/sign-on")

try:
    globals()[sys.argv[1]](sys.argv[2])
except Exception as error:
    print(error)
"""


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR", "NEITHER"])
def test_an_authority_that_the_machine_trusts_counts_for_every_call(
    tmp_path, monkeypatch, variable
):
    authority = Authority(tmp_path)
    place = authority.certificate.parent if variable == "SSL_CERT_DIR" else authority.certificate
    monkeypatch.setenv(variable, str(place))
    monkeypatch.setenv("no_proxy", "localhost")

    target = Target(authority.server_context())
    with closing(target), closing(Proxy(target.server_port, 0.005)) as link:
        for kind in ("job", "alert", "sign_on"):
            url = f"https://localhost:{link.port}"
            subprocess.run([sys.executable, "-c", EACH_KIND_OF_CALL, kind, url], check=True)

    reached = [call.path for call in target.calls]
    assert reached == ([] if variable == "NEITHER" else ["/job", "/alert", "/sign-on"])
