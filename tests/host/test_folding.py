from sentinel.host.folding import NAMED_FILES, BurstFolding
from sentinel.model.host import Access, Exit


def write(target, pid=7, **more):
    return Access(1, 0, pid, 1, "write", "", target, **more)


def fold(items):
    return BurstFolding().fold(items, "/home/dev", lambda path: path.endswith(".jsonl"))


def test_packages_become_one_row_that_comes_before_the_exit():
    packages = [write(f"/shop/node_modules/{number % 5}/index.js") for number in range(20)]
    apart = [
        write("/shop/node_modules/key", alias="/home/dev/.ssh/id_rsa"),
        write("/shop/node_modules/watched.jsonl"),
        write("/shop/node_modules/0/index.js", pid=8),
        Exit.of_wait_status(2, 0, 7, 1, 0),
    ]
    assert fold(packages + apart) == [write("/shop/node_modules", files=5), *apart]


def test_a_flood_of_ordinary_files_hides_no_start_up_file():
    flood = [write(f"/home/dev/out/{number}") for number in range(2 * NAMED_FILES + 30)]
    telling = [write("/home/dev/.bashrc"), write("/home/dev/.ssh/authorized_keys"), write("/home/dev/bin/git")]
    assert fold(flood + telling) == [*flood[:-30], write("/home/dev/out", files=30), *telling]
