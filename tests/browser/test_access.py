from django.contrib.auth.models import User
from playwright.sync_api import expect

from jobs.operations.access import Actor
from tests.browser.conftest import add_user, confirm, serious_findings
from tests.site.accounts.test_tokens import made_by, working


def test_an_admin_who_leaves_takes_along_her_sessions_and_the_tokens_not_kept(page, sign_in):
    add_user(page, "ann", "admin")
    ann, tokens = sign_in("ann"), {"old": made_by(Actor("ann", "tests"), "old")}
    for name in ("deploy", "laptop"):
        ann.get_by_role("link", name="Tokens").click()
        ann.get_by_label("Name").fill(name)
        ann.get_by_role("button", name="Make the token").click()
        tokens[name] = ann.locator("#made").inner_text()

    page.get_by_role("link", name="ann").click()
    expect(page.get_by_text("belong to no user")).to_be_visible()
    page.get_by_label("May sign in").uncheck()
    page.get_by_role("checkbox", name="deploy").check()
    assert serious_findings(page) == []
    page.get_by_label("Password", exact=True).press("Enter")
    expect(page.get_by_text("Saved the user ann. Revoked 1 token.")).to_be_visible()
    assert working(tokens) == {"old", "deploy"}

    page.get_by_role("link", name="ann").click()
    page.get_by_label("May sign in").check()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Tokens").click()
    expect(page.get_by_role("row", name="deploy").get_by_role("link", name="admin")).to_be_visible()
    ann.get_by_role("link", name="Jobs").click()
    expect(ann.get_by_role("heading", name="Sign in")).to_be_visible()


def test_deleting_a_user_keeps_the_tokens_that_are_ticked(page):
    ann = User.objects.create_superuser("ann")
    tokens = {name: made_by(Actor.of(ann, ""), name) for name in ("deploy", "laptop")}
    page.goto(f"/accounts/users/{ann.pk}/")
    page.get_by_role("checkbox", name="deploy").check()
    confirm(page, "Delete")
    expect(page.get_by_text("Deleted the user ann. Revoked 1 token.")).to_be_visible()
    assert working(tokens) == {"deploy"}


def test_a_new_user_gets_only_the_roles_that_were_typed(page):
    add_user(page, "ann", lines="operator imports")
    expect(page.get_by_role("row", name="ann").locator(".tag")).to_have_text(
        ["Operator of imports"]
    )


def test_a_user_with_no_role_can_sign_out(page, sign_in):
    add_user(page, "ann")
    expect(page.get_by_text("who has no role")).to_be_visible()
    ann = sign_in("ann")
    expect(ann.get_by_text("You have no role yet")).to_be_visible()
    assert serious_findings(ann) == []
    ann.get_by_role("button", name="Sign out").click()
    ann.goto("/")
    expect(ann.get_by_role("heading", name="Sign in")).to_be_visible()
