"""A node's processes: the supervisor, what it forks, and what they share."""
