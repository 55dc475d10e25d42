import signal
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from sentinel.cli import bundles, output
from sentinel.cli.options import PATH, Target, json_option, on_store
from sentinel.model.text import text_of


@click.command()
@click.argument("bundle", type=PATH, metavar="[BUNDLE]", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@bundles.key_option
@json_option
@on_store
def view(target: Target, bundle: Path | None, port: int, no_browser: bool, key: str | None, as_json: bool) -> None:
    """Read the store, or a bundle, in a browser, until Ctrl-C.

    The first line printed is the address, which lets in whoever has it on this machine. The pages only read.
    """
    from sentinel.web import server  # slow to import
    from sentinel.web.source import Source

    if key and not bundle:
        raise click.UsageError("--key goes with a BUNDLE. For a store, use: sentinel verify --key VKEY.")
    with suppress(KeyboardInterrupt), ExitStack() as cleanup:
        viewer = cleanup.enter_context(server.listening(port))
        # So that a bundle's unpacked copy is removed however the command is ended.
        for ending in (signal.SIGTERM, signal.SIGHUP):
            cleanup.callback(signal.signal, ending, signal.signal(ending, signal.default_int_handler))
        notes = [f"Viewing {bundle or target.store.path}. Stop with Ctrl-C."]
        if bundle:
            target = cleanup.enter_context(bundles.reading(bundle, key, notes.append))
        elif not target.store.private:
            target.store.require()

        def announce() -> None:
            if as_json:
                output.print_json([{"url": viewer.url}])
            print("" if as_json else viewer.url + "\n", end="", flush=True)
            for note in notes:
                output.note(note)

        name = text_of(bundle.name) if bundle else None
        source = Source(target.read, target.store, target.place.arguments(), target.bundle, name)
        viewer.serve(source, announce, open_browser=not no_browser)
