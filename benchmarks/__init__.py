"""Benchmarks. Run each from the project's root: .venv/bin/python -m benchmarks.NAME --help"""
