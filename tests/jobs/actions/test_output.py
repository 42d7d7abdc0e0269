import random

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
