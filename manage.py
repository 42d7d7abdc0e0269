#!/usr/bin/env python3
"""The `tickwell` command, under the name that Django users reach for."""

from scheduler_site.management.entry import main

if __name__ == "__main__":
    main()
