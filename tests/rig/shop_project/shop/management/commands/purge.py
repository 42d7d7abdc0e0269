from django.core.management import BaseCommand, CommandError


class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("--days", type=int)
        parser.add_argument("--note")

    def handle(self, days, note, **_):
        if not days:
            raise CommandError("that would purge everything")
        return f"purged {days} days: {note}"
