"""Lists what lies below a root, at the cost of one `stat` a file."""

import os
import stat
from collections.abc import Iterator

from sentinel.mirror.roots import Root

MAX_DEPTH = 32
_MAX_LINKED_ENTRIES = 10_000

# A name, with its status, or with the reason why that folder cannot be listed.
Listed = tuple[str, os.stat_result | str]


def walk(root: Root, name: str, owner: int) -> Iterator[Listed]:
    try:
        status = os.stat(root.path_of(name))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield name, f"it cannot be read: {error.strerror}"
        return
    if not stat.S_ISDIR(status.st_mode):
        yield name, status
    elif name not in root.watched and os.path.islink(root.path_of(name)):
        yield from _linked_folder(root, name, status, owner)
    else:
        yield from _folder(root, name, owner, through_link=False)


def _folder(root: Root, folder: str, owner: int, *, through_link: bool) -> Iterator[Listed]:
    if folder.count("/") >= MAX_DEPTH:
        yield folder, f"it is more than {MAX_DEPTH} folders deep"
        return
    prefix = folder and folder + "/"
    try:
        with os.scandir(root.path_of(folder)) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return  # it went while we looked; its files are then missing like any others
    except OSError as error:
        yield folder, f"it cannot be listed: {error.strerror}"
        return
    for entry in entries:
        name = prefix + entry.name
        try:
            if entry.is_dir(follow_symlinks=False):
                yield from _folder(root, name, owner, through_link=through_link)
            elif not stat.S_ISDIR((status := entry.stat()).st_mode):
                yield name, status
            elif not through_link:
                yield from _linked_folder(root, name, status, owner)
        except FileNotFoundError:
            continue  # gone, or a link to nothing
        except OSError as error:
            yield name, f"it cannot be read: {error.strerror}"


def _linked_folder(root: Root, name: str, status: os.stat_result, owner: int) -> Iterator[Listed]:
    real = os.path.realpath(root.path_of(name))
    if status.st_uid != owner:
        yield name, f"it is a link to a folder of another user (uid {status.st_uid})"
    elif (os.path.realpath(root.path_of(os.path.dirname(name))) + "/").startswith(real.rstrip("/") + "/"):
        yield name, "it is a link to a folder above itself"
    else:
        for count, (below, found) in enumerate(_folder(root, name, owner, through_link=True)):
            if count == _MAX_LINKED_ENTRIES:
                yield name, f"it is a link to a folder of more than {_MAX_LINKED_ENTRIES:,} files"
                return
            if isinstance(found, str) or ((handling := root.handling(below)) and handling.linkable):
                yield below, found
