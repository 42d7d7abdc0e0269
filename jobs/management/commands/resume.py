from jobs.management.commands import pause


class Command(pause.Command):
    help = "Undo a pause. The slots that passed meanwhile never run."
    verb = "resume"
