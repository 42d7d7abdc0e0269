import html
import json
import random
import shlex
import subprocess
from base64 import b64encode, encodebytes, urlsafe_b64encode
from hashlib import sha256
from urllib.parse import quote, quote_plus

import pytest

from jobs.actions import output as output_module
from jobs.actions.masking import _Pattern
from jobs.actions.output import HEAD_BYTES, TAIL_BYTES, Output

SECRET = "s3cr3t/«x»s3"


def test_a_secret_is_masked_however_the_output_is_split():
    chance = random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices([SECRET, "s3", "cr", "\n", "s3cr3t", "long-token"], k=8))
        data, output = text.encode(), Output([SECRET, "long-token"])
        while data:
            size = chance.randint(1, 9)
            output.write(data[:size])
            data = data[size:]
            assert "«" not in output.text(is_complete=False) or "«" in output.text()
        assert output.text() == text.replace(SECRET, "***").replace("long-token", "***")


def test_the_start_of_a_secret_is_not_shown_while_its_rest_may_come():
    output = Output([SECRET])
    output.write(b"token: s3cr3t/")

    assert output.text(is_complete=False) == "token: "


def test_a_cut_leaves_no_half_of_a_secret():
    output = Output([SECRET])
    output.write(b"x" * (HEAD_BYTES - 4) + SECRET.encode() + b"x" * TAIL_BYTES * 2)

    assert "s3" not in output.text()


def test_a_secret_is_masked_as_urls_and_json_spell_it_and_line_by_line():
    output = Output([SECRET, "-----BEGIN\nkey-material\n}"])

    assert output.masked("s3cr3t%2F%C2%ABx%C2%BBs3 s3cr3t/\\u00abx\\u00bbs3") == "*** ***"
    assert output.masked("bad line: key-material }") == "bad line: *** }"


AWKWARD = "/Zq7'Wx \"Kv\\Jm&Yh<Pb+é%😀?Tg=Rd~>"
LONG = "".join(random.Random(2).choices("ghjkmnpqrstuvwxyz/+", k=150))


def as_json(text):
    return json.dumps(text)[1:-1]


def in_base64(text, encode=b64encode):
    return encode(text.encode()).decode().strip()


ESCAPES = {
    "json": as_json,
    "json of PHP": lambda text: as_json(text).replace("/", r"\/"),
    "json of Go": lambda text: as_json(text).replace("&", r"\u0026").replace("<", r"\u003c"),
    "json of .NET": lambda text: as_json(text).replace("+", r"\u002B").replace("'", r"\u0027"),
    "json twice": lambda text: as_json(as_json(text).replace("/", r"\/")),
    "json of a header": lambda text: as_json(text.encode().decode("latin-1")),
    "repr": lambda text: repr(text)[1:-1],
    "repr of bytes": lambda text: repr(text.encode())[2:-1],
    "repr of json": lambda text: repr(as_json(text))[1:-1],
    "path": quote,
    "form": quote_plus,
    "query in a query": lambda text: quote(quote_plus(text), safe=""),
    "html": html.escape,
    "html of PHP": lambda text: html.escape(text).replace("&#x27;", "&#039;"),
    "html of json": lambda text: html.escape(as_json(text)),
    "shlex": lambda text: shlex.quote(text)[1:-1],
    "sql": lambda text: text.replace("'", "''"),
    "csv": lambda text: text.replace('"', '""'),
    "hex": lambda text: text.encode().hex(),
    "base64": in_base64,
    "basic of a": lambda text: in_base64(f"a:{text}"),
    "basic of ann": lambda text: in_base64(f"ann:{text}"),
    "basic of jo": lambda text: in_base64(f"jo:{text}"),
    "in a JWT": lambda text: in_base64(f"[{text}]", urlsafe_b64encode).rstrip("="),
    "base64 in json of PHP": lambda text: in_base64(text).replace("/", r"\/"),
}


def shown(secret, printed):
    output = Output([secret])
    output.write(printed.encode())
    return output.text()


@pytest.mark.parametrize("way", ESCAPES)
def test_a_secret_is_masked_however_it_is_escaped_or_encoded(way):
    assert shown(AWKWARD, f"got [{ESCAPES[way](AWKWARD)}] back") == "got [***] back"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("secret", [AWKWARD, LONG, "Zq7'Wx\tKv\nJm"])
@pytest.mark.parametrize(
    "command",
    [
        'set -x; : "$KEY"',
        'printf %q "$KEY"',
        "declare -p KEY",
        'echo "$KEY" | base64',
        'printf "ann:%s" "$KEY" | openssl base64',
    ],
)
def test_a_secret_is_masked_as_a_shell_prints_it(command, secret, locale):
    env = {"KEY": secret, "LC_ALL": locale, "PATH": "/usr/bin:/bin"}
    ran = subprocess.run(["bash", "-c", command], env=env, capture_output=True, text=True)
    text = shown(secret, ran.stdout + ran.stderr)
    assert text.removeprefix("declare -x KEY=").strip("+:$'\" \n") == "***"


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        ("https://ann:p%40ss@example.com/", in_base64("ann:p@ss")),
        ("postgres://ann:p%40ss@db/shop", "p@ss"),
        ("https://example.com/hook/x8Kq2LmZ0pWv3Rt7", "x8Kq2LmZ0pWv3Rt7"),
        ("https://example.com/?sig=0123456789", "0123456789"),
        ("Bearer 0123456789", "0123456789"),
        (f"Basic {in_base64('ann:hunter2')}", "hunter2"),
        ("ann:hunter2", "hunter2"),
        ("host=db password='two words' user=ann", "two words"),
        ("Server=db;Pwd=0123456789;", "0123456789"),
        ('{"id": 1, "private_key": "first line\\nsecond line"}', "second line"),
        ("ends in a break\n", "ends in a break"),
        ("пароль", quote("пароль")),
    ],
)
def test_the_part_of_a_secret_that_is_the_credential_is_masked_alone(secret, printed):
    assert shown(secret, f"ann, db, example.com: {printed}.") == "ann, db, example.com: ***."


def test_other_text_is_left_as_it_is_and_shown_at_once():
    output, text = Output([AWKWARD, "0123456789", "abc", " "]), ""
    for number, end in enumerate(in_base64(LONG) + "0123456789"):
        text += (line := f"Zq7 Wx {number} ab 012345678 {end}\n")
        output.write(line.encode())
        assert output.text(is_complete=False) == text


def test_no_batch_or_reading_splits_an_encoded_secret(monkeypatch):
    monkeypatch.setattr(output_module, "BATCH_BYTES", 1)
    chance = random.Random(3)
    wrapped = in_base64(f"x{LONG}", encodebytes)
    forms = [*(way(AWKWARD) for way in ESCAPES.values()), wrapped, as_json(wrapped)]
    for _ in range(10):
        gaps = ["." * chance.randint(1, 600) for _ in range(60)]
        data = "".join(gap + chance.choice(forms) for gap in gaps).encode()
        output, whole = Output([AWKWARD, LONG]), "".join(f"{gap}***" for gap in gaps)
        while data:
            size = chance.randint(1, 900)
            output.write(data[:size])
            data = data[size:]
            # An encoding is known by four characters, and up to four of `jo:` may come first.
            assert len(output.text(is_complete=False).replace("*", "").replace(".", "")) < 10
        assert output.text() == whole


def test_a_long_output_with_secrets_keeps_its_head_and_tail():
    output = Output([SECRET])
    for _ in range(300):
        output.write(f"{SECRET}{'x' * 997}".encode())
    whole, cut = f"***{'x' * 997}" * 300, 300_000 - HEAD_BYTES - TAIL_BYTES

    assert output.text() == f"{whole[:HEAD_BYTES]}\n[… {cut:,} bytes cut …]\n{whole[-TAIL_BYTES:]}"


def test_a_secret_of_many_lines_is_searched_for_only_by_those_that_may_be_there(monkeypatch):
    lines = [sha256(b"%d" % number).hexdigest() for number in range(400)]
    searched, take_from = [], _Pattern.take_from
    monkeypatch.setattr(_Pattern, "take_from", lambda *a: searched.append(a) or take_from(*a))
    for indent in range(4):
        output = Output(["\n".join(lines)])
        output.write(b" " * indent + f"{lines[7]} and {lines[9].encode().hex()}".encode())
        assert output.text() == " " * indent + "*** and ***"
    assert len(searched) < len(lines)
