"""What a valid job, task, channel and alert rule is, for every interface."""
