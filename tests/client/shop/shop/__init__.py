"""The Django project of the tests. It runs in their own Pythons, with either Tasks API."""
