"""The suite's Django project. `project.py` copies it to where the nodes import from."""
