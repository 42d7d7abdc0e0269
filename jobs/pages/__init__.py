"""The dashboard's pages for jobs, runs and calendars, and what every page is built on."""

import django_stubs_ext

django_stubs_ext.monkeypatch()  # Lets ModelAdmin[Job] and the like be written at run time.
