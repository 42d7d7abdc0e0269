"""Mail over TLS, to a real SMTP server that wants a password."""

from contextlib import ExitStack, closing

import pytest
from aiosmtpd.smtp import AuthResult

from jobs.actions import trust
from jobs.models import Message
from jobs.operations.alerting import send_test
from tests.rig.alerts import Mailbox, channel, send_all
from tests.rig.jobs import ADMIN
from tests.rig.tls import Authority

pytestmark = [
    pytest.mark.filterwarnings("ignore:Session.login_data is deprecated"),
    pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS"),
]


def check_password(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == b"hunter/2", handled=False)


@pytest.fixture
def mail(node, tmp_path, monkeypatch):
    """Sends a test to a new server that offers `tls`. Gives its mails and the error."""
    authority = Authority(tmp_path)
    context = authority.server_context()
    servers = {
        "starttls": {"tls_context": context, "require_starttls": True},
        "ssl": {"ssl_context": context, "auth_require_tls": False},
        "none": {"auth_require_tls": False},
    }

    def send(tls="starttls", mode=None, trusted=True, password="hunter%2F2", **address):
        # A process finds its authorities once, and each test has a new one.
        known = str((authority if trusted else Authority(tmp_path / "other")).certificate)
        monkeypatch.setattr(trust, "bundle", lambda: known)
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(variable, known)
        server = Mailbox(authenticator=check_password, auth_required=True, **servers[tls])
        stack.enter_context(closing(server))
        where = {"host": "localhost", "port": server.port, "to": "ops"} | address
        url = "mailtos://ann:{}@{host}:{port}?from=a@example.com&to={to}@example.com&mode={}"
        send_test(ADMIN, channel(url=url.format(password, mode or tls, **where)))
        send_all(node)
        return server.mails, Message.objects.get().error

    with ExitStack() as stack:
        yield send


@pytest.mark.parametrize("tls", ["starttls", "ssl"])
def test_a_mail_arrives_over_tls(mail, tls):
    [arrived], error = mail(tls)
    assert (arrived["subject"], error) == ("Tickwell: a test", "")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"password": "hunter3"}, "answered 535 5.7.8 Authentication credentials invalid"),
        ({"to": "nobody"}, "answered 550 5.1.1 No such mailbox"),
        ({"trusted": False}, "certificate was refused"),
        ({"tls": "ssl", "trusted": False}, "certificate was refused"),
        ({"host": "127.0.0.1"}, "certificate was refused: IP address mismatch"),
        ({"tls": "none", "mode": "starttls"}, "STARTTLS extension not supported"),
        ({"mode": "ssl"}, "does not speak TLS"),
        ({"mode": "insecure"}, "AUTH extension not supported"),
        ({"port": 9}, "Connection refused"),
    ],
)
def test_a_mail_error_gives_its_cause_and_not_the_address(mail, mistake, cause):
    mails, error = mail(**mistake)
    assert (mails, cause in error) == ([], True), error
    assert not [part for part in ("hunter", "localhost", "127.0.0.1", "example") if part in error]
