from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click


class Group(click.Group):
    """A group whose help wraps a long summary, where click would cut it."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for heading, names in self.sections(ctx).items():
            commands = [command for name in names if (command := self.get_command(ctx, name))]
            with formatter.section(heading):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(1000)) for each in commands])

    def sections(self, ctx: click.Context) -> dict[str, list[str]]:
        return {"Commands": self.list_commands(ctx)}


class LazyGroup(Group):
    """A group that imports a command's module only when the command is used, which keeps `status` quick."""

    def __init__(
        self,
        *arguments: Any,
        package: str,
        jobs: Mapping[str, str],
        modules: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """`jobs` maps each heading of the help to its commands' names, separated by spaces.

        A command is in the module of its own name, unless `modules` lists it in the same way under another.
        """
        super().__init__(*arguments, **options)
        self._package, self._jobs = package, jobs
        self._names = " ".join(jobs.values()).split()
        self._modules = {name: module for module, names in (modules or {}).items() for name in names.split()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        module = import_module(f"{self._package}.{self._modules.get(cmd_name, cmd_name)}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == cmd_name)

    def sections(self, ctx: click.Context) -> dict[str, list[str]]:
        return {job: names.split() for job, names in self._jobs.items()}
