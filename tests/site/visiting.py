import re
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener


def visitor():
    return build_opener(ProxyHandler({}), HTTPCookieProcessor())


def fetch(url, form=None, through=None):
    data = urlencode(form).encode() if form else None
    with (through or visitor()).open(url, data, timeout=30) as response:
        return response.read().decode()


def can_sign_in(url, password):
    browser, page = visitor(), f"{url}/admin/login/?next=/admin/"
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', fetch(page, through=browser))[1]
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
    return "Site administration" in fetch(page, form, browser)
