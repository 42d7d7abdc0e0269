"""The web server, and what holds for every request to it."""
