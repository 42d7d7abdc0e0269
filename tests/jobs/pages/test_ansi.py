import pytest

from jobs.pages.ansi import as_html
from tests.jobs.pages.conftest import add_job, add_run

SHOWN = {
    "plain <b>\n": "plain &lt;b&gt;\n",
    "\x1b[1;31m<no>\x1b[m yes": '<span class="fg-1 bold">&lt;no&gt;</span> yes',
    "\x1b[92ma\nb\x1b[39mc": '<span class="fg-10">a</span>\n<span class="fg-10">b</span>c',
    "\x1b[38;2;0;170;0;48;5;4mx": '<span class="fg-2 bg-4">x</span>',
    "one\r\ntwo\r\n": "one\ntwo\n",
    "\x1b[32m10%\r50%\r": '<span class="fg-2">50%</span>',
    "\x1b[2K\x1b[?25l\x1b]0;title\x07\x1b(Bkept": "kept",
    "\x1b]8;;javascript:x\x1b\\link\x1b]8;;\x1b\\": "link",
    f"\x1b[{'9' * 5000}mlong": "long",
}


@pytest.mark.parametrize("printed", SHOWN, ids=range(len(SHOWN)))
def test_output_is_shown_as_a_terminal_would_show_it(printed):
    assert as_html(printed) == SHOWN[printed]


def test_a_process_gets_colours_and_a_reply_is_left_as_it_came(browser):
    output = "first\r\x1b[31mred"
    process = add_run(add_job("a", shell={"command": "true"}), output=output)
    call = add_run(add_job("b"), output=output)

    assert '<span class="fg-1">red</span></pre>' in browser.get(f"/runs/{process.pk}/").text
    assert output in browser.get(f"/runs/{call.pk}/").text
