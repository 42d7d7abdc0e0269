"""A Django project with one task, for each task queue that `CONTENDER` can name."""
