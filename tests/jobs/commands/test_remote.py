"""A command with only a URL and a token: whose it is, and what it says when the way there fails."""

import json
import socket
import threading
from contextlib import contextmanager

import pytest

from jobs.exceptions import Forbidden, NotFound, Refusal
from jobs.management import remote
from jobs.management.api import Api, Unavailable
from jobs.management.remote import UNCERTAIN, Remote
from jobs.models import AuditEntry, Job, Run
from tests.cluster.database.loopback import unused_port
from tests.rig.api import new_token
from tests.rig.commands import TOKEN, only_url_and_token, serving
from tests.rig.jobs import save
from tests.rig.tls import Authority


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(remote, "RETRY_SECONDS", 0.01)


def api_at(url, token=TOKEN, timeout=30):
    return Api(Remote(url, token, timeout))


def refusal_of(request, *path, **options):
    with pytest.raises(Refusal) as refused:
        request(*path, **options)
    return str(refused.value)


def answering(status, body=b"", kind="text/html", **headers):
    def application(environ, start_response):
        application.requests.append(environ)
        start_response(status, [("Content-Type", kind), *headers.items()])
        return [body]

    application.requests = []
    return application


def losing(application, *lost):
    """Carries out every request, and cuts short the replies to those with these numbers."""

    def cutting(environ, start_response):
        cutting.requests += 1
        reply = application(environ, start_response)
        content = b"".join(reply)
        reply.close()
        return iter([content[:5] if cutting.requests in lost else content])

    cutting.requests = 0
    return cutting


@contextmanager
def listening(serve=None):
    """A bare socket. `serve` gets the first connection, which is otherwise never accepted."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def accept():
            with server.accept()[0] as connection:
                serve(connection)

        thread = threading.Thread(target=accept if serve else None, daemon=True)
        thread.start()
        yield server.getsockname()[1]
        thread.join()


def test_it_acts_with_the_tokens_name_and_role(tickwell, site_url):
    save(group="billing")
    env = only_url_and_token(f"{site_url}/api/v1/", new_token("operator", "billing") + "\n")

    paused, deleted = (tickwell(verb, "billing/job", env=env) for verb in ("pause", "delete"))

    assert (paused.returncode, paused.stdout) == (0, "Paused billing/job.\n")
    assert AuditEntry.objects.get(verb="paused").actor == "token operator"
    assert (deleted.returncode, deleted.stderr) == (
        1,
        "TICKWELL_TOKEN does not allow this: this needs the editor role for the group billing\n",
    )
    assert Job.objects.exists()


def test_a_database_comes_first_unless_remote_is_asked_for(tickwell, tmp_path):
    nowhere = {"TICKWELL_URL": f"http://127.0.0.1:{unused_port()}", "TICKWELL_TOKEN": TOKEN}
    no_server = f"Cannot reach {nowhere['TICKWELL_URL']}: Connection refused.\n"

    assert tickwell("jobs", "--json", env=nowhere).stdout == "[]\n"
    assert tickwell("jobs", "--remote", env=nowhere).stderr == no_server
    assert tickwell("--remote", "secret", "list", env=nowhere).stderr == no_server
    assert tickwell("secret", "list", "--remote", env=nowhere).stderr == no_server
    assert tickwell("jobs", env=nowhere | {"DATABASE_URL": ""}).stderr == no_server
    assert "Set TICKWELL_URL" in tickwell("jobs", "--remote").stderr


def test_a_private_database_counts_as_one(tickwell, private_database):
    env = only_url_and_token(f"http://127.0.0.1:{unused_port()}")
    result = tickwell("jobs", env=env | {"TICKWELL_HOME": str(private_database.home)})
    assert "The private database in" in result.stderr


@pytest.mark.parametrize("command", [["migrate", "--remote"], ["secret", "--remote", "rotate"]])
def test_what_needs_the_database_is_never_done_locally_in_place_of_remotely(tickwell, command):
    result = tickwell(*command, env={"TICKWELL_URL": "http://127.0.0.1:1", "TICKWELL_TOKEN": TOKEN})
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith(("it has no --remote.\n", "it can't be remote.\n"))


@pytest.mark.parametrize(
    "url",
    ["", "host:8000", "ftp://host", "http://", "http://a:hunter2@host", "http://host:port",
     "http://host/?hunter2", "http://a b", "http://[::1", "http://a..b", "http://host/é"],
)  # fmt: skip
def test_a_bad_url_is_refused_and_not_repeated(url):
    said = refusal_of(api_at, url)
    assert said.startswith("Set TICKWELL_URL")
    assert "hunter2" not in said


@pytest.mark.parametrize("token", ["", " ", "a\nb", "é"])
def test_a_token_that_no_header_can_hold_is_refused(token):
    assert refusal_of(api_at, "http://127.0.0.1", token).startswith("Set TICKWELL_TOKEN")


def test_the_servers_own_refusals_say_what_to_look_at(site_application, site_url, settings):
    def stripping(environ, start_response):
        del environ["HTTP_AUTHORIZATION"]
        return site_application(environ, start_response)

    assert "is unknown, expired or revoked" in refusal_of(api_at(site_url, "tw_x").get, "jobs")
    assert "has no GET novelty. It may be an older" in refusal_of(api_at(site_url).get, "novelty")
    assert "Check TICKWELL_URL" in refusal_of(api_at(f"{site_url}/jobs/x").get, "jobs")
    with serving(stripping) as url:
        assert "drop the Authorization header" in refusal_of(api_at(url).get, "jobs")
    with pytest.raises(Forbidden):
        api_at(site_url, new_token("viewer")).get("secrets")
    with pytest.raises(NotFound, match=r"^there is no run 7$"):
        api_at(site_url).get("runs", 7)
    settings.ALLOWED_HOSTS = ["elsewhere"]
    assert "TICKWELL_ALLOWED_HOSTS" in refusal_of(api_at(site_url).get, "jobs")


@pytest.mark.parametrize(
    ("reply", "words", "is_in_doubt"),
    [
        (("200 OK", b"<h1>Sign in</h1>"), "200 OK, and not as Tickwell's API does", False),
        (("200 OK", b"<h1>", "application/json"), "200 OK, and not as Tickwell's API does", False),
        (("403 Forbidden", b"<h1>No</h1>"), "403 Forbidden, and not as Tickwell's", False),
        (("404 Not Found", b'{"detail": 1}', "application/json"), "404 Not Found, and", False),
        (("413 Too Large", b"<h1>nginx</h1>"), "takes no request this large", False),
        (("504 Gateway Time-out", b"<h1>nginx</h1>"), "when Tickwell is away or busy", True),
        (("503 Unavailable", b'{"detail": "no database", "errors": []}'), "503: no database", True),
    ],
)
def test_a_proxys_page_is_not_taken_for_an_answer(reply, words, is_in_doubt):
    with serving(proxy := answering(*reply)) as url, pytest.raises(Unavailable) as error:
        api_at(url).post("cluster", "pause")

    assert words in str(error.value)
    assert "<h1>" not in str(error.value)
    assert (UNCERTAIN in str(error.value), len(proxy.requests)) == (is_in_doubt, 1)


@pytest.mark.parametrize("status", ["301 Moved", "302 Found", "307 Temporary", "308 Permanent"])
def test_a_redirect_is_named_and_never_followed(status):
    with (
        serving(other := answering("200 OK", b"{}", "application/json")) as elsewhere,
        serving(answering(status, Location=f"{elsewhere}/api/v1/jobs?limit=1")) as url,
    ):
        said = refusal_of(api_at(url).get, "jobs")

    assert f"redirects to {elsewhere}, and the token is not sent on" in said
    assert not other.requests


def test_a_certificate_is_checked_and_an_authority_can_be_named(tmp_path, monkeypatch):
    authority, empty = Authority(tmp_path), answering("200 OK", b"[]", "application/json")
    with serving(empty, authority.server_context()) as url:
        named = url.replace("http://127.0.0.1", "https://localhost")
        assert "is not trusted" in refusal_of(api_at(named).get, "jobs")
        assert "may speak only HTTPS" in refusal_of(api_at(url).get, "jobs")
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
        assert "mismatch" in refusal_of(api_at(url.replace("http", "https")).get, "jobs")
        assert not empty.requests
        assert api_at(named).get("jobs") == []


def test_https_to_a_plain_server_says_so():
    def plain(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with listening(plain) as port:
        assert "write http://" in refusal_of(api_at(f"https://127.0.0.1:{port}").get, "jobs")


def test_a_silent_server_is_given_up_on():
    with listening() as port:
        api = api_at(f"http://127.0.0.1:{port}", timeout=0.05)
        read, write = refusal_of(api.get, "jobs"), refusal_of(api.post, "cluster", "pause")
        plan = refusal_of(lambda: api.post("apply", "files", dry_run=True))

    assert read.endswith("sent nothing for 0.05 s. TICKWELL_TIMEOUT sets that limit.")
    assert (write, plan) == (f"{read}\n{UNCERTAIN}", read)


def test_a_slow_link_may_take_longer_than_the_timeout_while_it_moves():
    def trickle(connection):
        connection.recv(4096)
        for byte in b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n[1, 2]":
            threading.Event().wait(0.025)
            connection.sendall(bytes([byte]))

    with listening(trickle) as port:
        assert api_at(f"http://127.0.0.1:{port}", timeout=1).get("jobs") == [1, 2]


def test_a_run_whose_reply_was_lost_is_asked_for_again_and_made_once(site_application, tickwell):
    save()
    with serving(link := losing(site_application, 1)) as url:
        result = tickwell("run", "job", env=only_url_and_token(url))

    assert (result.returncode, result.stdout) == (0, f"{Run.objects.get().pk}\n")
    assert link.requests == 2


def test_another_write_whose_reply_was_lost_is_not_repeated_or_called_undone(
    site_application, tickwell
):
    job_file = json.dumps({"jobs": [{"name": "a", "shell": {"command": "true"}}]})
    with serving(link := losing(site_application, 1)) as url:
        result = tickwell("apply", "-", input=job_file, env=only_url_and_token(url))

    assert (result.returncode, link.requests, Job.objects.count()) == (1, 1, 1)
    assert result.stderr == (
        f"The connection to {url} broke before a whole reply came.\n{UNCERTAIN}\n"
    )


def test_a_server_that_has_answered_is_waited_for_but_not_for_ever(site_application, capsys):
    with serving(losing(site_application, 2, 3)) as url:
        api = api_at(url, timeout=1)
        assert api.get("jobs") == api.get("jobs") == {"items": [], "next": None}
    assert capsys.readouterr().err.count("Trying again") == 1

    assert refusal_of(api.get, "jobs") == f"Cannot reach {url}: Connection refused."


def test_ctrl_c_between_two_tries_of_a_write_says_that_it_may_have_been_made(monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    with serving(answering("504 Gateway Timeout")) as url, monkeypatch.context() as patch:
        patch.setattr(remote.time, "sleep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            api_at(url).post("jobs", headers={"Idempotency-Key": "once"})

    assert capsys.readouterr().err.endswith(f"{UNCERTAIN}\n")


def test_a_repeat_that_is_turned_away_leaves_the_first_request_in_doubt():
    replies = [answering("504 Gateway Timeout"), answering("302 Found", Location="/maintenance")]

    def in_turn(environ, start_response):
        return replies.pop(0)(environ, start_response)

    with serving(in_turn) as url:
        words = refusal_of(api_at(url).post, "jobs", headers={"Idempotency-Key": "once"})

    assert "redirects to /maintenance" in words
    assert words.endswith(UNCERTAIN)
