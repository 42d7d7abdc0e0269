"""Mix people's actions and crashes on a busy cluster, then check that every promise was kept."""

import argparse
import sys
from pathlib import Path

from benchmarks.faults.trial import trial

SHOWN_FOR_EACH_CHECK = 5


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--actions", type=int, default=500, help="faults included, for each seed")
    parser.add_argument("--lease", type=float, default=3, help="faults scale with it")
    parser.add_argument("--program", type=Path, help="another release's `tickwell`")
    parser.add_argument("--tamper", action="store_true", help="damage runs, to show that it fails")
    options = parser.parse_args()
    total = 0
    for seed in options.seeds:
        found = trial(seed, options.actions, options.lease, options.program, options.tamper)
        for check, violations in found.items():
            print(f"{check}: {len(violations)}", *violations[:SHOWN_FOR_EACH_CHECK], sep="\n  ")
            total += len(violations)
        sys.stdout.flush()
    print(f"{total} violations")
    sys.exit(bool(total))


if __name__ == "__main__":
    main()
