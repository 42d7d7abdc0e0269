"""The editors of jobs, tasks and calendars, whose inputs are derived from the pydantic models.

A form collects what was typed, has the model validate it, and puts each error beside its input.
"""
