"""The default list is tested as a pure decision. Calls go to loopback only."""

import ssl
import subprocess

import pytest
from django.conf import settings

from jobs.actions.network import is_denied
from tests.rig.jobs import outcome
from tests.rig.target import Target


@pytest.mark.parametrize(
    ("address", "denied"),
    [
        ("169.254.169.254", True),
        ("169.254.170.2", True),
        ("::ffff:169.254.169.254", True),
        ("64:ff9b::a9fe:a9fe", True),
        ("fe80::1", True),
        ("fd00:ec2::254", True),
        ("100.100.100.200", True),
        ("168.63.129.16", True),
        ("127.0.0.1", False),
        ("10.0.0.7", False),
        ("::1", False),
        ("169.253.255.255", False),
    ],
)
def test_the_default_list_denies_link_local_and_metadata_addresses(address, denied):
    assert is_denied(address, settings.DENIED_NETWORKS) is denied


def test_a_denied_address_is_not_called_however_it_is_spelt(nodes, target):
    nodes.start("a", env={"TICKWELL_DENIED_NETWORKS": "127.0.0.0/8,::1"})

    for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "0.0.0.0"):
        run = outcome(http=f"http://{host}:{target.server_port}/")
        assert (run.state, "are denied" in run.reason) == ("failed", True), host
    assert not target.calls


def test_a_redirect_is_judged_too_and_another_host_gets_no_credential(nodes, target):
    nodes.start("a", env={"TICKWELL_DENIED_NETWORKS": "127.0.0.2"})
    port = target.server_port

    def redirected(to, status=302, **more):
        http = {"url": f"{target.url}/status/{status}/?to={to}", "follow_redirects": True}
        return outcome(http=http | {"headers": {"X-Key": "k"}} | more)

    assert (
        redirected("/same").state
        == redirected(f"http://localhost:{port}/other").state
        == "succeeded"
    )
    assert target.calls_to("/same")[0].headers["x-key"] == "k"
    [other] = target.calls_to("/other")
    assert ("x-key" in other.headers, other.headers["host"]) == (False, f"localhost:{port}")
    assert "are denied" in redirected(f"http://127.0.0.2:{port}/").reason
    assert (
        "may not be sent the body" in redirected(f"http://localhost:{port}/", 307, body="b").reason
    )
    assert redirected("").reason == "more than 10 redirects"


def test_tls_is_verified_against_the_system_or_a_named_authority(nodes, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run(
        [*request.split(), *extensions.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    target = Target(tls)
    nodes.start("a")

    def call(host, ca_file=None):
        url = f"https://{host}:{target.server_port}/"
        return outcome(http={"url": url, "ca_file": ca_file and str(ca_file)})

    try:
        assert call("localhost", certificate).state == "succeeded"
        assert "certificate" in call("localhost").reason
        assert "certificate" in call("127.0.0.1", certificate).reason
        assert "No such file" in call("localhost", tmp_path / "absent").reason
        assert len(target.calls) == 1
    finally:
        target.close()
