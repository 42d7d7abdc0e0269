"""Runs commands both ways: on the database, and over HTTP with only a URL and a token."""

import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connection, connections

from jobs.management.remote import Remote
from jobs.models import Role, Token
from scheduler_site.management.local import Local

TOKEN = "tw_of-the-command-line"


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(application, tls=None):
    """Gives the URL. It answers one request at a time."""
    with make_server("127.0.0.1", 0, application, handler_class=_Quiet) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site_application(db, monkeypatch):
    """The WSGI application, for another thread. It sees what the test has not committed."""
    handle, tests_own = get_wsgi_application(), connections["default"]
    is_shared = tests_own.in_atomic_block

    def application(environ, start_response):
        if is_shared:
            connections["default"] = tests_own
        try:
            return handle(environ, start_response)
        finally:
            if not is_shared:
                connection.close()

    Token.objects.create(name="remote", digest=Token.digest_of(TOKEN), role=Role.ADMIN)
    tests_own.inc_thread_sharing()
    if is_shared:  # The end of a request would close it.
        monkeypatch.setattr(tests_own, "close_if_unusable_or_obsolete", lambda: None)
    yield application
    tests_own.dec_thread_sharing()


@pytest.fixture
def site_url(site_application):
    with serving(site_application) as url:
        yield url


@pytest.fixture(params=["local", "remote"])
def remote_url(request, db):
    """A test that uses this runs twice. It is None the first time."""
    return request.getfixturevalue("site_url") if request.param == "remote" else None


@pytest.fixture
def transport(remote_url):
    return Remote(remote_url, TOKEN, 30) if remote_url else Local()


@pytest.fixture
def call(transport, monkeypatch):
    """Django's `call_command`, both ways."""
    monkeypatch.setattr("scheduler_site.management.local.Local", lambda: transport)
    return lambda *arguments, **options: call_command(*map(str, arguments), **options)


@pytest.fixture
def command(call, capsys):
    """Runs a command both ways in this process, which is far quicker. Gives its standard output."""

    def run(*arguments):
        capsys.readouterr()
        call(*arguments)
        return capsys.readouterr().out

    return run


def only_url_and_token(url, token=TOKEN):
    """To go on top of `tickwell_env`."""
    return {
        "DATABASE_URL": "",
        "TICKWELL_SECRET_KEY": "",
        "TICKWELL_URL": url,
        "TICKWELL_TOKEN": token,
    }


@pytest.fixture
def command_env(tickwell_env, remote_url):
    """The environment of a child `tickwell` process, both ways."""
    return tickwell_env | (only_url_and_token(remote_url) if remote_url else {})


@pytest.fixture
def cli(tickwell, command_env):
    """As `tickwell`, both ways."""
    return lambda *arguments, env=None, **options: tickwell(
        *arguments, env=command_env | (env or {}), **options
    )
