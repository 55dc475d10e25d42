"""The options by which other commands use a replica."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from sentinel.api.requests import Verify
from sentinel.cli import output
from sentinel.cli.options import PATH, Command, Target
from sentinel.cli.output import counting
from sentinel.config.replica import Address, ReplicaSettings, check_name
from sentinel.config.store import default_store
from sentinel.model.errors import SentinelError
from sentinel.model.replica import RebuiltView
from sentinel.model.text import text_of
from sentinel.model.views import VerifiedView

if TYPE_CHECKING:
    from sentinel.scope.plan import Options

Verified = Callable[[Verify], VerifiedView]

replica_option = click.option(
    "--replica", "url", metavar="URL", help="The replica, as s3://BUCKET/PREFIX. Default: `replica.url`."
)
_host_option = click.option("--host", metavar="NAME", help="The store's name in the replica.")


def replica_settings(target: Target, url: str | None, host: str | None = None) -> ReplicaSettings:
    return _given(target, target.settings().replica, url, host)


def with_replica(target: Target, options: "Options", url: str | None) -> "Options":
    replica = _given(target, options.settings.replica, url, None)
    if options.settings.replica.url and not replica.url:
        output.note("The replica in your settings is for your own store. To send this one there, give --replica.")
    return dataclasses.replace(options, settings=replace(options.settings, replica=replica))


def anchor_options(command: Command) -> Command:
    """Adds the replica's options, and passes `verified`: a function that verifies the store against its replica."""

    @replica_option
    @_host_option
    @click.option("--no-replica", is_flag=True, help="Leave out the replica that the settings name.")
    @functools.wraps(command)
    def with_anchor(target: Target, url: str | None, host: str | None, no_replica: bool, **others: Any) -> int | None:
        if no_replica and (url is not None or host is not None):
            raise click.UsageError("--no-replica goes with neither --replica nor --host.")

        def verified(request: Verify) -> VerifiedView:
            settings, warnings = ReplicaSettings(), []
            try:
                settings = settings if no_replica else replica_settings(target, url, host)
            except SentinelError as error:
                if (url, host, target.place.config) != (None, None, None):
                    raise
                warnings = [f"It was not compared with a replica, since the settings cannot be read. {error}"]
            if settings.url is None and host is None:
                found: VerifiedView = next(target.read(request))
                return replace(found, warnings=(*found.warnings, *warnings))
            from sentinel.api.replica_verification import verify_with_replica

            return verify_with_replica(target.store, request, settings, lambda query: next(target.read(query)))

        return command(target, verified=verified, **others)

    return with_anchor


def rebuild_options(command: Command) -> Command:
    """Rebuilds the store first, if asked to. The command then runs only if it has a folder to write to."""

    @replica_option
    @click.option("--identity", type=PATH, metavar="FILE", help="Rebuild the store from its replica, with this key.")
    @_host_option
    @click.option("--key", metavar="VKEY", help="Which store to rebuild, if that host has had several.")
    @click.option("--with-erased", is_flag=True, help="Also rebuild what the host erased after it had been sent.")
    @functools.wraps(command)
    def with_rebuild(
        target: Target,
        url: str | None,
        identity: Path | None,
        host: str | None,
        key: str | None,
        with_erased: bool,
        **others: Any,
    ) -> int | None:
        if identity is None:
            if with_erased or (url, host, key) != (None, None, None):
                raise click.UsageError("To rebuild a store from its replica, name the private key's file: --identity.")
            return command(target, **others)
        if others["dry_run"] or others["missing"]:
            raise click.UsageError("--dry-run and --missing go with --in-place, and not with a rebuild.")
        if others["in_place"] or (others["selection"].sessions and not others["folder"]):
            raise click.UsageError("A store is rebuilt whole. Do that first, and then restore the session from it.")
        from sentinel.replica.encryption import Identity
        from sentinel.replica.restore import restore_store

        settings, opener = replica_settings(target, url, host), Identity.load(identity)
        with counting("Rebuilding") as tell:
            wanted, home = key and text_of(key), target.place.home
            rebuilt = restore_store(
                target.store, settings, opener, tell=tell, key=wanted, home=home, with_erased=with_erased
            )
        if others["as_json"] and not others["folder"]:
            output.print_json([rebuilt])
        else:
            for line in _account_of(rebuilt):
                (output.note if others["as_json"] else output.say)(line)
        return command(target, **others) if others["folder"] else None

    return with_rebuild


def _given(target: Target, settings: ReplicaSettings, url: str | None, host: str | None) -> ReplicaSettings:
    """Applies --replica and --host. The settings' replica is ignored for any store other than the user's own."""
    own = os.path.realpath(target.store.path) == os.path.realpath(default_store().path)
    if not (own or target.installation or target.place.config):
        settings = replace(settings, url=None, name=None)
    if url is not None:
        settings = replace(settings, url=str(Address.parse(url)))
    return settings if host is None else replace(settings, name=check_name(host))


def _account_of(rebuilt: RebuiltView) -> Iterator[str]:
    when = output.moment(rebuilt.last_sealed)
    yield f"Rebuilt and verified {rebuilt.entries:,} entries of {rebuilt.host}, up to {when}, in {rebuilt.store}."
    if rebuilt.erased:
        yield f"{rebuilt.erased:,} of them were erased on the host, and are left out. --with-erased would keep them."
    if rebuilt.missing:
        yield f"The replica lacks the content of {rebuilt.missing:,} of them, and that is on the record."
    yield from rebuilt.warnings
    if rebuilt.contradicted:
        yield "To rebuild the history that was sent first, give the key that the store had then, with --key."
    yield f"It goes on with a new key: {rebuilt.key}"
    yield "Before the next scan, put back what the home lacks, or it counts as deleted:"
    yield "    sentinel restore --in-place --missing"
    yield "The operator key is never sent to a replica. If there was one, replace it: sentinel enrol --reset"
