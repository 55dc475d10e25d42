import click
from click.shell_completion import get_completion_class

from sentinel.cli.main import COMPLETING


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
    completer = get_completion_class(shell)
    assert completer
    print(completer(context.find_root().command, {}, "sentinel", COMPLETING).source())
