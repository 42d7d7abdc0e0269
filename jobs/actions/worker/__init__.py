"""A Python worker's own side, for the node's workers and for an app's alike.

An app's worker runs these files in the project's interpreter, under another package name. So they
need only the standard library of Python 3.10, and import each other relatively.
"""
