from dataclasses import replace
from threading import Thread

import pytest
import requests
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from joserfc.jwk import RSAKey

from jobs.models import Role
from jobs.operations.access import Actor
from jobs.operations.tokens import TokenSpec, create_token
from scheduler_site.accounts.provider import configured_provider
from tests.rig.api import Caller
from tests.site.accounts.provider import CLIENT_ID, CLIENT_SECRET, LoopbackProvider

ROLES = "staff=viewer; cn=billing,dc=example = editor:billing; root=admin"


@pytest.fixture
def provider(db, settings, monkeypatch):
    with LoopbackProvider() as provider:
        Thread(target=provider.serve_forever, args=[0.01]).start()
        given = {"ISSUER": provider.url, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
        for name, value in (given | {"ROLES": ROLES}).items():
            monkeypatch.setenv(f"TICKWELL_OIDC_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        settings.OIDC_PROVIDER = configured_provider()
        provider.claims = {"sub": "17", "preferred_username": "ann", "groups": ["staff"]}
        yield provider
        provider.shutdown()


def way_back(browser, wanted="/jobs/"):
    to_provider = browser.get("/accounts/oidc/", {"next": wanted}).url
    return requests.get(to_provider, allow_redirects=False).headers["Location"]


def sign_in():
    browser = Client()
    browser.get(way_back(browser))
    return get_user(browser)


def grants_of(user):
    return set(Actor.of(user, "").grants)


def test_the_providers_groups_become_roles(provider, client):
    provider.claims["groups"] = ["staff", "cn=billing,dc=example", "other"]
    assert "/accounts/oidc/" in client.get("/accounts/login/").text
    assert client.get(way_back(client)).url == "/jobs/"
    assert grants_of(get_user(client)) == {(Role.VIEWER, ""), (Role.EDITOR, "billing")}
    assert 11 * 3600 < client.session.get_expiry_age() <= 12 * 3600


def test_groups_are_asked_for_if_the_token_has_none(provider):
    provider.userinfo = {"groups": provider.claims.pop("groups")}
    assert grants_of(sign_in()) == {(Role.VIEWER, "")}


def test_roles_follow_the_groups_at_each_sign_in_and_none_means_no_entry(provider):
    provider.claims["groups"] = ["root"]
    user = sign_in()
    provider.claims |= {"groups": ["staff"], "preferred_username": "renamed"}
    assert (sign_in(), grants_of(user)) == (user, {(Role.VIEWER, "")})
    provider.claims["groups"] = "rooted staffers"
    assert (sign_in().is_anonymous, grants_of(user)) == (True, set())


def test_a_local_account_is_never_taken_over(provider):
    admin = User.objects.create_superuser("admin", "a@example.com", "a password")
    provider.claims |= {"preferred_username": "admin", "email": "a@example.com"}
    user = sign_in()
    assert (user.username, grants_of(user)) == ("admin-2", {(Role.VIEWER, "")})
    provider.claims["sub"] = "18"
    assert sign_in().username == "admin-3"
    admin.refresh_from_db()
    assert (admin.is_superuser, admin.check_password("a password")) == (True, True)


@pytest.mark.parametrize(
    "lie", [{"aud": "other"}, {"iss": "https://example.com"}, {"nonce": "old"}, {"exp": 1}, None]
)
def test_a_token_that_is_not_for_this_sign_in_is_refused(provider, client, lie):
    if lie:
        provider.claims |= lie
    else:
        provider.key = RSAKey.generate_key(2048)
    assert client.get(way_back(client)).status_code == 403
    assert not User.objects.exists()


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(provider, client):
    back = way_back(client, "https://example.com/")
    assert Client().get(back).status_code == 403
    assert client.get(back).url == "/"
    assert client.get(back).status_code == 403


def test_such_a_user_can_be_deactivated_and_cannot_be_given_a_password(provider):
    sign_in()
    api = Caller()
    assert api.put("users/ann", {"grants": [], "password": "a long password"}).status_code == 422
    api.put("users/ann", {"grants": [], "active": False})
    assert sign_in().is_anonymous


def test_a_provider_that_is_away_is_said_to_be(provider, client):
    provider.shutdown(), provider.server_close()
    assert "could not be reached" in client.get("/accounts/oidc/").text


@pytest.mark.parametrize(
    ("name", "value"),
    [("ISSUER", "http://example.com"), ("ROLES", "a=boss"), ("ROLES", "a=admin:"), ("ROLES", "")],
)
def test_a_bad_setting_is_named(provider, monkeypatch, name, value):
    monkeypatch.setenv(f"TICKWELL_OIDC_{name}", value)
    with pytest.raises(ImproperlyConfigured, match=f"TICKWELL_OIDC_{name}"):
        configured_provider()


@pytest.mark.parametrize(
    ("claims", "told", "logged"),
    [
        ({"groups": ["/staff"]}, "None of your groups", "has ['/staff'], and TICKWELL_OIDC_ROLES"),
        ({"_claim_names": {"groups": "src1"}}, "in more groups", "GROUPS_CLAIM=roles"),
        ({"hd": "example.com"}, "sent no groups", "is missing. These arrived: ['aud', 'exp', 'hd'"),
        ({"groups": [{"name": "staff"}]}, "sent no groups", "is [{'name': 'staff'}]"),
    ],
)
def test_the_log_says_what_arrived_in_place_of_a_usable_group(
    provider, client, caplog, claims, told, logged
):
    provider.claims = {"sub": "17", "preferred_username": "ann"} | claims
    assert told in client.get(way_back(client)).text
    assert "refused 'ann'" in caplog.text
    assert logged in caplog.text


ADDRESS = {"email": "Ann@example.com"}


@pytest.mark.parametrize(
    ("token", "userinfo", "is_let_in"),
    [
        (ADDRESS | {"email_verified": True}, {}, True),
        (ADDRESS | {"email_verified": "true"}, {}, True),
        (ADDRESS, ADDRESS | {"email_verified": True}, True),
        (ADDRESS, {}, False),
        (ADDRESS | {"email_verified": False}, {}, False),
        (ADDRESS | {"email_verified": "false"}, {}, False),
        (ADDRESS, {"email": "eve@example.com", "email_verified": True}, False),
        ({"email_verified": True}, ADDRESS, False),
    ],
)
def test_an_address_gives_a_role_only_if_verified(provider, settings, token, userinfo, is_let_in):
    roles = (("ann@example.com", "admin", ""),)
    settings.OIDC_PROVIDER = replace(settings.OIDC_PROVIDER, groups_claim="email", roles=roles)
    provider.claims, provider.userinfo = {"sub": "17"} | token, userinfo
    assert sign_in().is_authenticated == is_let_in


@pytest.mark.parametrize(("is_verified", "name"), [(True, "Ann@example.com"), (False, "17")])
def test_an_address_gives_a_name_only_if_verified(provider, is_verified, name):
    provider.claims = {"sub": "17", "groups": ["staff"], "email_verified": is_verified} | ADDRESS
    assert sign_in().username == name


def test_groups_that_are_about_someone_else_are_refused(provider):
    provider.userinfo = {"sub": "18", "groups": provider.claims.pop("groups")}
    assert sign_in().is_anonymous


def test_a_role_that_the_provider_takes_away_takes_its_tokens_along(provider):
    provider.claims["groups"] = ["root"]
    _, token = create_token(Actor.of(sign_in(), ""), TokenSpec(name="mine", role="admin"))
    sign_in()
    assert Actor.bearing(token)
    provider.claims["groups"] = ["staff"]
    sign_in()
    assert not Actor.bearing(token)
