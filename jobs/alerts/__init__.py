"""Alerts: what is worth telling, how it is worded, and how it leaves."""
