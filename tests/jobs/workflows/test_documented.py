"""The examples in docs/workflows.md, as they are written there."""

import json
import re
from pathlib import Path

from jobs.jobfile.schema import json_schema
from jobs.models import Run

EXAMPLES = re.findall(
    r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/workflows.md").read_text(), re.DOTALL
)


def test_they_apply_run_and_export_unchanged(nodes, tickwell):
    def printed(job):
        done = tickwell("run", job, "--wait")
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert len(EXAMPLES) == 3
    for example in EXAMPLES:
        assert tickwell("apply", "-", input=example).returncode == 0
    tickwell("pause", "sync")  # Or its trigger could move the cursor too.
    nodes.start("a")

    load, *rest = printed("nightly").splitlines()
    assert re.fullmatch(r"load \| loading 10 rows for [\d-]+", load)
    assert rest == ["mail[north] | mailing north", "mail[south] | mailing south", "tidy | tidy"]
    printed("reindex"), printed("clean-logs")
    items = Run.objects.filter(job__name__in=["reindex", "clean-logs"], parent__isnull=False)
    assert sorted(run.output.strip() for run in items) == [
        "on a",
        *(f"shard {n}" for n in range(8)),
    ]
    printed("sync"), printed("sync")
    assert "200" in tickwell("watermarks", "sync").stdout
    exported = tickwell("export").stdout
    assert "- name: mail\n    for_each: ${{ steps.stock.shops }}\n    shell:\n" in exported
    again = tickwell("apply", "-", "--json", input=exported)
    assert {change["change"] for change in json.loads(again.stdout)} == {"unchanged"}


def test_the_schema_allows_only_the_three_words_for_when():
    when = json_schema()["$defs"]["StepSpec"]["properties"]["when"]
    assert when["enum"] == ["success", "failure", "always"]
