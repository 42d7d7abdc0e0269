from scheduler_site.management.commands.qcluster import Command

__all__ = ["Command"]
