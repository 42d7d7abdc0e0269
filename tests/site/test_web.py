import socket
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpResponse

from jobs.models import Job
from scheduler_site.accounts.first_user import create_first_user
from scheduler_site.accounts.middleware import SignInRequiredMiddleware
from tests.rig.api import new_token
from tests.rig.jobs import save
from tests.site.visiting import can_sign_in, fetch


def test_the_first_password_is_random_and_shown_once(db):
    password = create_first_user().rpartition("Password: ")[2]

    admin = User.objects.get()
    assert (admin.username, admin.is_superuser) == ("admin", True)
    assert admin.check_password(password)
    assert password not in create_first_user()


def test_a_given_password_is_not_shown_and_never_replaces_a_later_one(db, monkeypatch):
    monkeypatch.setenv("TICKWELL_ADMIN_PASSWORD", "hunter2")
    assert "hunter2" not in create_first_user()
    monkeypatch.setenv("TICKWELL_ADMIN_PASSWORD", "another")
    create_first_user()
    assert User.objects.get().check_password("hunter2")


def test_a_deleted_admin_does_not_return_while_there_are_other_users(db):
    User.objects.create_user("ada")
    create_first_user()
    assert not User.objects.filter(username="admin").exists()


def test_a_refresh_that_is_signed_out_sends_the_whole_page_to_sign_in(rf):
    headers = {"HX-Request": "true", "HX-Current-URL": "http://testserver/runs/"}
    request = rf.get("/runs/rows", headers=headers)
    response = SignInRequiredMiddleware(HttpResponse).handle_no_permission(request, HttpResponse)
    assert response["HX-Redirect"] == "/accounts/login/?next=/runs/"


def test_the_admin_offers_nothing_of_django_q(admin_client):
    apps = {app["app_label"] for app in admin_client.get("/admin/").context["app_list"]}
    assert "auth" in apps
    assert "django_q" not in apps


def test_it_serves_pages_and_static_files_and_outlasts_its_connections(serve):
    web = serve("web", "--port", 0, "--workers", 1)
    password = web.says("Password: ")
    assert can_sign_in(web.url, password)
    assert "htmx" in fetch(f"{web.url}/static/django_htmx/django-htmx.js")

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert cursor.rowcount, "the server keeps its connections between requests"
    assert can_sign_in(web.url, password)

    web.process.terminate()
    assert web.process.wait(20) == 0


def test_other_host_names_are_refused_once_some_are_listed(serve):
    web = serve("web", "--port", 0, env={"TICKWELL_ALLOWED_HOSTS": "jobs.example, localhost"})
    assert "Log in" in fetch(f"{web.url.replace('127.0.0.1', 'localhost')}/admin/login/")
    with pytest.raises(HTTPError, match="400") as refusal:
        fetch(f"{web.url}/admin/login/")
    refusal.value.close()


def test_a_taken_port_is_named(tickwell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = tickwell("web", "--port", port)
    assert result.returncode == 1
    assert f"127.0.0.1, port {port}: Address already in use" in result.stderr


def test_a_job_file_that_was_cut_short_on_its_way_prunes_nothing(serve):
    save("first"), save("second")
    arrived = b"jobs:\n  - {name: first, shell: {command: 'true'}}\n"
    head = f"Host: a\r\nAuthorization: Bearer {new_token()}\r\nContent-Length: {2 * len(arrived)}"
    address = urlsplit(serve("web", "--port", 0).url)

    with socket.create_connection((address.hostname, address.port)) as link:
        link.sendall(f"POST /api/v1/apply?prune=true HTTP/1.1\r\n{head}\r\n\r\n".encode() + arrived)
        link.shutdown(socket.SHUT_WR)
        assert link.recv(12) == b"HTTP/1.1 400"

    assert Job.objects.count() == 2
