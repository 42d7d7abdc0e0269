from jobs.management.commands import release


class Command(release.Command):
    help = "Cancel runs that a restore holds."
    verb, doing = "drop", "Dropping"
