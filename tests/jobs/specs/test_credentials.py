import pytest

from jobs.specs.credentials import MASK, hidden


def masked(text):
    return text.replace("#MASK", MASK)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("https://ann:pa'ss@w0rd@example.com/a", "https://#MASK@example.com/a"),
        ("https://example.com/a?code=x y&day=1", "https://example.com/a?code=#MASK&day=#MASK"),
        ("HTTPS://example.com?c2VjcmV0cw==", "HTTPS://example.com?#MASK"),
        ("GET http://example.com/#k=v", "GET http://example.com/#k=#MASK"),
        ("https://example.com/hook/T01/x8Kq2LmZ0pWv3Rt7", "https://example.com/hook/T01/#MASK"),
        ("https://example.com/5f0c1a9e-77d2-4b6e-9c01-3e8a/up", "https://example.com/#MASK/up"),
        ("psql 'postgres://ann:pw@db/shop' -c x", "psql 'postgres://#MASK@db/shop' -c x"),
        ('curl "https://example.com?k=v"\necho', 'curl "https://example.com?k=#MASK"\necho'),
        ("curl -H 'X-Api-Key: abc' example.com", "curl -H 'X-Api-Key: #MASK' example.com"),
    ],
)
def test_a_credential_in_an_address_or_a_command_is_hidden(typed, shown):
    assert hidden(typed) == masked(shown)
    assert hidden(hidden(typed)) == masked(shown)


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/api/v2/customer-report-2027/generateMonthlyReport",
        "https://example.com/${{ params.region }}?key=${{ secrets.KEY }}",
        "GET https://example.com/@ann",
        "AuthenticationError: unexpected token: <",
        "find /var/tmp -mtime +7 -delete",
    ],
)
def test_what_holds_no_credential_is_left_as_it_is(text):
    assert hidden(text) == text


def test_a_header_is_hidden_unless_it_is_known_to_be_harmless():
    harmless = {"Accept": "text/csv", "Authorization": "Bearer ${{ secrets.KEY }}"}
    typed = {"http": {"headers": harmless | {"X-Odd": "abc", "X-Mix": "${{ run.id }}abc"}}}
    assert hidden(typed) == {"http": {"headers": harmless | {"X-Odd": MASK, "X-Mix": MASK}}}
    assert typed["http"]["headers"]["X-Odd"] == "abc"


def test_a_param_or_a_variable_is_hidden_by_its_name():
    typed = {"params": {"region": "emea", "api_token": "abc"}, "env": {"PGPASSWORD": "abc"}}
    shown = {"params": {"region": "emea", "api_token": MASK}, "env": {"PGPASSWORD": MASK}}
    assert hidden(typed) == shown


def test_a_reply_that_echoes_the_request_loses_only_its_credentials():
    job = {"url": "http://ann:hunter2hunter2@a/?n=1", "headers": {"A": "Bearer 0123456789"}}
    reply = "1 bad token 0123456789 or hunter2hunter2, see http://a/?help=1"
    assert hidden(reply, job) == masked("1 bad token #MASK or #MASK, see http://a/?help=1")


@pytest.mark.parametrize(
    "echo", ["YW5uOnBAc3Mvd29yZA==", "p@ss/word", r"p@ss\/word", "p%2540ss%252Fword", "jo:secret"]
)
def test_an_echo_is_hidden_however_it_is_escaped_or_encoded(echo):
    job = {"url": "http://ann:p%40ss%2Fword@a/", "headers": {"A": "Basic am86c2VjcmV0"}}
    assert hidden(f"Basic {echo}, said ann", job) == f"Basic {MASK}, said ann"
