from contextlib import suppress
from importlib import import_module

from django.apps import AppConfig
from django.core import checks


class TickwellConfig(AppConfig):
    name = "tickwell_client.django"
    label = "tickwell"
    verbose_name = "Tickwell"

    def ready(self) -> None:
        from tickwell_client.django.checks import check_project, check_server

        # The Tasks API registers its own check, which asks each back end, only as it is imported.
        with suppress(ModuleNotFoundError):  # `check_project` reports that.
            import_module(f"{self.name}.framework")
        checks.register(check_project, "tickwell")
        checks.register(check_server, "tickwell", deploy=True)
