"""The `sentinel` program. Every failure leaves it as one line on standard error, and exit status 3."""

import gc
import os
import sys
from typing import NoReturn

import click

from sentinel import __version__
from sentinel.cli.groups import LazyGroup
from sentinel.model.errors import describe
from sentinel.model.text import printable

FAILED = 3  # monitoring systems read 2 as critical
EXIT = {"ok": 0, "warning": 1, "critical": 2, "unknown": FAILED}
COMPLETING = "_SENTINEL_COMPLETE"
JOBS = {
    "Set up": "install uninstall connect disconnect run scan drill enrol config completion",
    "See whether all is well": "status view watch incidents findings ack rules notify",
    "Investigate": "sessions calls show diff search timeline footprint agent-settings restore report export",
    "Prove": "verify key checkpoint replica fleet",
    "Keep and erase": "retention hold secrets erase",
    "Protect memory": "memory",
}
_MODULES = {
    "main": "completion",
    "install": "uninstall",
    "connect": "disconnect",
    "memory.history": "agent-settings",
    "findings": "ack",
    "lists": "sessions calls timeline",
    "transcripts": "show diff",
    "keys": "key checkpoint enrol",
}


@click.group(
    cls=LazyGroup,
    package="sentinel.cli",
    jobs=JOBS,
    modules=_MODULES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="sentinel")
def sentinel() -> None:
    """Keeps a signed copy of coding agents' transcripts, and checks it against what really ran."""


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and sessions.

    \b
    bash, in ~/.bashrc:  eval "$(sentinel completion bash)"
    zsh, in ~/.zshrc:    eval "$(sentinel completion zsh)"
    fish:                sentinel completion fish > ~/.config/fish/completions/sentinel.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    print(completer(context.find_root().command, {}, "sentinel", COMPLETING).source())


def main() -> NoReturn:
    gc.set_threshold(50_000)  # collecting while modules load takes a tenth of a short command's time
    for stream in (sys.stdout, sys.stderr):
        if stream and hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if os.environ.get(COMPLETING):
        sentinel.main(prog_name="sentinel", complete_var=COMPLETING)
    status = 0
    try:
        with sentinel.make_context("sentinel", sys.argv[1:]) as context:
            status = sentinel.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        status = done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        status = FAILED
    except click.UsageError as error:
        status = _fail(f"{error.format_message()} See: {error.ctx.command_path if error.ctx else 'sentinel'} --help")
    except BrokenPipeError:
        # The reader has all it wants. Python would complain on its own last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (KeyboardInterrupt, click.Abort):
        status = _fail("Interrupted. What was sealed is safe.")
    except Exception as error:
        if os.environ.get("SENTINEL_DEBUG"):
            raise
        status = _fail(describe(error))
    gc.freeze()  # and so does collecting them on the way out
    sys.exit(status or 0)


def _fail(message: str) -> int:
    click.echo(f"sentinel: {printable(message)}", err=True)
    return FAILED
