"""The dashboard's pages for jobs, runs and calendars, and what every page is built on."""
