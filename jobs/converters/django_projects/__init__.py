"""The schedulers that keep their schedules in a Django project's database."""
