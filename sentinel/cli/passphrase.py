"""Asks for the operator's passphrase. It is never taken from the environment, which an agent inherits."""

import sys
from collections.abc import Callable
from pathlib import Path

import click

from sentinel.cli.options import PATH
from sentinel.config import read_text
from sentinel.model.errors import SentinelError

passphrase_option = click.option(
    "--passphrase-file", type=PATH, metavar="FILE", help="Read the operator's passphrase from this file's first line."
)


def can_ask(file: Path | None) -> bool:
    return file is not None or sys.stdin.isatty()


def asker(file: Path | None) -> Callable[[bool], str]:
    def ask(new: bool) -> str:
        if not can_ask(file):
            raise SentinelError(
                "This needs the operator's passphrase. Run it in a terminal, or give --passphrase-file."
            )
        prompt = "Choose an operator passphrase, and keep it from your agents" if new else "Operator passphrase"
        try:
            text = (
                read_text(file).partition("\n")[0]
                if file
                else click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True)
            )
        except UnicodeError as error:
            raise SentinelError("The terminal sent bytes that are not in the locale's encoding. Check LANG.") from error
        if not text:
            raise SentinelError("The passphrase is empty.")
        return str(text)

    return ask
