"""A token ends with its user's access, unless whoever ends that keeps it."""

import pytest
from django.contrib.auth.models import User

from jobs.exceptions import Forbidden
from jobs.models import AuditEntry, Token
from jobs.operations.access import Actor
from jobs.operations.tokens import TokenSpec, create_token
from scheduler_site.accounts.users import UserSpec, save_user
from tests.jobs.api.conftest import fields
from tests.rig.api import Caller

pytestmark = pytest.mark.django_db
AN_ADMIN = {"grants": [{"role": "admin"}]}
ENDINGS = {
    "deactivated": lambda api, keep: api.put(
        "users/ann", AN_ADMIN | {"active": False, "keep_tokens": keep}
    ),
    "left with no role": lambda api, keep: api.put(
        "users/ann", {"grants": [], "keep_tokens": keep}
    ),
    "deleted": lambda api, keep: api.delete(
        "users/ann?" + "&".join(f"keep_tokens={pk}" for pk in keep)
    ),
}


def made_by(actor, name, role="admin", **more):
    return create_token(actor, TokenSpec(name=name, role=role, **more))[1]


def admin(name):
    return Actor.of(User.objects.create_superuser(name), "tests")


@pytest.fixture
def ann():
    return admin("ann")


@pytest.fixture
def tokens(ann):
    """Ann's, one that it made, and two of hers from before a token recorded its user."""
    own, old = made_by(ann, "own"), made_by(Actor("ann", "tests"), "old")
    child, old_child = (
        made_by(Actor.bearing(own), "child"),
        made_by(Actor.bearing(old), "old-child"),
    )
    return {"own": own, "child": child, "old": old, "old-child": old_child}


@pytest.fixture
def bob():
    api = Caller()
    Token.objects.filter(name="admin").update(user=admin("bob").user_id)
    return api


def working(tokens):
    return {name for name, text in tokens.items() if Actor.bearing(text)}


def id_of(name):
    return Token.objects.get(name=name).pk


@pytest.mark.parametrize("how", ENDINGS)
def test_tokens_end_with_their_user_and_do_not_come_back(tokens, bob, how):
    assert ENDINGS[how](bob, []).status_code in (200, 204)
    bob.put("users/ann", AN_ADMIN | {"password": "correct horse"})
    assert working(tokens) == {"old", "old-child"}
    revoked = AuditEntry.objects.filter(verb="revoked").values_list("subject", flat=True)
    assert set(revoked) == {"the token own", "the token child"}


@pytest.mark.parametrize("how", ENDINGS)
def test_a_token_that_is_kept_passes_to_whoever_kept_it(tokens, bob, how):
    assert ENDINGS[how](bob, [id_of("own"), id_of("old")]).status_code in (200, 204)
    assert working(tokens) == {"own", "old", "old-child"}
    assert AuditEntry.objects.get(verb="kept").after == {"user": "bob"}
    admin("cy")
    Caller().delete("users/bob")
    assert working(tokens) == {"old", "old-child"}


def test_a_users_tokens_are_listed_with_those_made_in_its_name(tokens, bob):
    listed = {row["name"]: row["user"] for row in bob.every("users/ann/tokens")}
    assert listed == {"own": "ann", "child": "ann", "old": None, "old-child": None}
    assert bob.post("tokens", {"name": "new", "role": "viewer"}).json()["user"] == "bob"


def test_a_lesser_role_ends_only_the_tokens_that_outrank_it(ann, bob):
    tokens = {
        "within": made_by(ann, "within", "operator", groups=["billing"]),
        "wider": made_by(ann, "wider", "operator", groups=["billing", "imports"]),
        "higher": made_by(ann, "higher", "admin", groups=["billing"]),
    }
    bob.put("users/ann", AN_ADMIN | {"password": "correct horse"})
    assert working(tokens) == tokens.keys()
    bob.put("users/ann", {"grants": [{"role": "editor", "group": "billing"}]})
    assert working(tokens) == {"within"}


def test_a_mistake_in_what_to_keep_ends_nothing_and_a_repeat_is_harmless(tokens, bob):
    deactivate = ENDINGS["deactivated"]
    assert fields(deactivate(bob, [id_of("admin")])) == ["keep_tokens"]
    assert fields(bob.send("DELETE", "users/ann", {"keep_tokens": [1]})) == ["keep_tokens"]
    assert working(tokens) == tokens.keys()
    assert [deactivate(bob, [id_of("own")]).status_code for _ in range(2)] == [200, 200]


def test_a_request_that_was_under_way_cannot_undo_the_end(tokens, bob):
    under_way = Actor.bearing(tokens["own"])
    ENDINGS["deactivated"](bob, [])
    with pytest.raises(Forbidden):
        made_by(under_way, "late")
    with pytest.raises(Forbidden):
        save_user(under_way, "ann", UserSpec.parse(AN_ADMIN))
