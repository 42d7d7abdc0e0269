"""Reading the environment variables that `settings.py` is made from."""
