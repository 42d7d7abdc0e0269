from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from scheduler_site.accounts import throttle
from scheduler_site.models import SignInTry

RIGHT = "the right password"
SIGNED_IN, WRONG, THROTTLED = 302, 200, 429


@pytest.fixture(autouse=True)
def admin(db):
    return User.objects.create_superuser("admin", password=RIGHT)


def sign_in(password, address="10.0.0.1", browser=None, at="/accounts/login/", **more):
    form = {"username": more.pop("username", "admin"), "password": password}
    return (browser or Client()).post(at, form, REMOTE_ADDR=address, **more).status_code


def use_up(**options):
    assert {sign_in("wrong", **options) for _ in range(throttle.PER_MINUTE)} == {WRONG}


def let_pass(**span):
    SignInTry.objects.update(at=F("at") - timedelta(**span))


@pytest.mark.parametrize("at", ["/accounts/login/", "/admin/login/"])
def test_after_five_wrong_passwords_even_the_right_one_waits_a_minute(at):
    use_up(at=at)
    assert sign_in(RIGHT) == sign_in(RIGHT, at="/admin/login/") == THROTTLED
    let_pass(seconds=61)
    assert sign_in(RIGHT, at=at) == SIGNED_IN


def test_a_patient_guesser_has_thirty_tries_an_hour():
    for _ in range(throttle.PER_HOUR // throttle.PER_MINUTE):
        use_up()
        let_pass(seconds=61)
    assert sign_in("wrong") == THROTTLED
    let_pass(hours=1)
    assert sign_in("wrong") == WRONG


def test_a_name_that_does_not_exist_is_throttled_alike():
    use_up(username="nobody")
    assert sign_in("wrong", username="nobody") == THROTTLED


def test_guessing_from_many_addresses_leaves_each_one_try_and_the_admin_a_way_in():
    for number in range(throttle.PER_USER):
        sign_in("wrong", f"10.1.0.{number}")
    assert [sign_in("wrong", "10.2.0.1") for _ in range(2)] == [WRONG, THROTTLED]
    assert sign_in(RIGHT, "10.2.0.2") == SIGNED_IN


def test_one_password_cannot_be_tried_on_every_user(monkeypatch):
    monkeypatch.setattr(throttle, "PER_SOURCE", 3)
    assert [sign_in("wrong", username=name) for name in "abcd"] == [*[WRONG] * 3, THROTTLED]


def test_a_browser_that_signed_in_before_is_let_in_at_the_guessers_address():
    User.objects.create_user("eve", password="her own")
    known, others = Client(), Client()
    sign_in(RIGHT, browser=known), sign_in("her own", browser=others, username="eve")
    use_up()
    assert sign_in(RIGHT, browser=others) == THROTTLED
    assert sign_in(RIGHT, browser=known) == SIGNED_IN


def test_an_ipv6_host_counts_once_however_many_addresses_it_has():
    use_up(address="2001:db8::1")
    assert sign_in(RIGHT, "2001:db8::2") == THROTTLED


def test_only_the_proxys_word_on_the_address_is_believed(settings):
    use_up()
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="10.9.9.9") == THROTTLED
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="10.9.9.9, 10.0.0.1") == THROTTLED
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="10.0.0.1, 10.9.9.9") == SIGNED_IN


@pytest.mark.parametrize("at", ["/accounts/password/", "/admin/password_change/"])
def test_the_old_password_cannot_be_guessed_where_it_is_changed(admin, at):
    browser = Client()
    browser.force_login(admin)

    def change(old):
        form = {"old_password": old, "new_password1": "a new one!", "new_password2": "a new one!"}
        return browser.post(at, form | {"csrfmiddlewaretoken": "a press"}).status_code

    assert {change(f"wrong {n}") for n in range(throttle.PER_MINUTE)} == {WRONG}
    assert change(RIGHT) == sign_in(RIGHT, "127.0.0.1") == THROTTLED
    let_pass(seconds=61)
    assert change(RIGHT) == SIGNED_IN
    assert sign_in("a new one!") == SIGNED_IN
