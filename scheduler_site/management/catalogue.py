"""The product's commands, read from their source: importing them all would take half a second."""

import ast
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

PRODUCT_APPS = ("jobs", "cluster", "scheduler_site")  # Of two with one name, the later wins.


class Listed:
    def __init__(self, app: str, path: Path) -> None:
        self.module, self._path = f"{app}.management.commands.{path.stem}", path

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        return ast.parse(self._path.read_bytes()).body

    @property
    def needs_django(self) -> bool:
        """Whether its module imports Django, which must then be set up first."""
        imports = (each for each in self._statements if isinstance(each, ast.ImportFrom))
        return any((each.module or "").partition(".")[0] == "django" for each in imports)

    @property
    def summary(self) -> str:
        """The first line of its `help`, which must be a literal."""
        classes = (each for each in self._statements if isinstance(each, ast.ClassDef))
        for statement in (statement for each in classes for statement in each.body):
            match statement:
                case ast.Assign([ast.Name("help")], ast.Constant(str(text))):
                    return text.partition("\n")[0]
        return ""


def product_commands() -> dict[str, Listed]:
    commands = {}
    for app in PRODUCT_APPS:
        spec = find_spec(app)
        assert spec is not None
        for path in Path(str(spec.origin)).parent.glob("management/commands/[!_]*.py"):
            commands[path.stem] = Listed(app, path)
    return commands
