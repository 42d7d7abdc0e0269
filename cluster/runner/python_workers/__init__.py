"""The processes that call Python functions. All that touches django-q2 is here."""
