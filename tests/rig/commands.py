"""Runs commands both ways: on the database, and over HTTP with only a URL and a token."""

import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
from django.core.management import call_command, get_commands, load_command_class
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, connection, connections

from jobs.management.api import Api
from jobs.management.base import ApiCommand
from jobs.management.remote import Remote
from jobs.models import Role, Token

TOKEN = "tw_of-the-command-line"


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(application):
    """Gives the URL. It answers one request at a time."""
    with make_server("127.0.0.1", 0, application, handler_class=_Quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site_application(db):
    """The WSGI application. In any thread it sees what the test has not committed."""
    handle, shared = get_wsgi_application(), connections["default"]

    def application(environ, start_response):
        connections["default"] = shared
        return handle(environ, start_response)

    Token.objects.create(name="remote", digest=Token.digest_of(TOKEN), role=Role.ADMIN)
    connection.inc_thread_sharing()
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield application
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)
    connection.dec_thread_sharing()


@pytest.fixture
def site_url(site_application):
    with serving(site_application) as url:
        yield url


@pytest.fixture(params=["local", "remote"])
def remote_url(request, db):
    """A test that uses this runs twice. It is None the first time."""
    return request.getfixturevalue("site_url") if request.param == "remote" else None


@pytest.fixture
def call(remote_url, monkeypatch):
    """Django's `call_command`, both ways."""

    def run(name, *arguments, **options):
        command = load_command_class(get_commands()[name], name)
        with monkeypatch.context() as patch:
            if remote_url and isinstance(command, ApiCommand):
                execute, api = ApiCommand.execute, Api(Remote(remote_url, TOKEN, 30))
                patch.setattr(ApiCommand, "execute", lambda it, **given: execute(it, api, **given))
            call_command(name, *map(str, arguments), **options)

    return run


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
