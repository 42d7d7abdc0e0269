"""Templates stay readable, at no cost to the pages."""

from pathlib import Path

from tests.jobs.pages.conftest import add_job, add_run, signed_in

ROOT = Path(__file__).parents[2]


def test_no_line_of_a_template_or_static_file_is_over_120_characters():
    """djlint never adds white space between tags that touch, however long their line is."""
    files = [*(ROOT / "templates").rglob("*.html"), *(ROOT / "static").rglob("*.[cj]s*")]
    too_long = [
        f"{file.relative_to(ROOT)}:{number}"
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if len(line) > 120
    ]
    assert files
    assert too_long == []


def test_a_page_has_the_indentation_of_its_data_and_none_of_its_templates(db):
    run = add_run(add_job(), output="first\n    second")
    lines = signed_in().get(f"/runs/{run.pk}/").text.splitlines()
    assert [line for line in lines if line.startswith(" ")] == ["    second</pre>"]
