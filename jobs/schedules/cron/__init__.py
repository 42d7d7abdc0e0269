"""Cron expressions in the Unix, Spring and Quartz dialects."""
