"""Writes audit records as the kernel and auditd do. Event N happens N milliseconds after EPOCH, unless told when."""

USER = 1000
UNSET = 4294967295
EPOCH = 1_700_000_000
AT_FDCWD = 0xFFFFFF9C


def micros(serial, at=0):
    return int((EPOCH + at) * 1_000_000) + serial * 1000


def record(kind, serial, body, at=0):
    seconds, milliseconds = divmod(micros(serial, at) // 1000, 1000)
    return f"type={kind} msg=audit({seconds}.{milliseconds:03}:{serial}): {body}\n".encode()


def string(value):
    raw = value if isinstance(value, bytes) else value.encode()
    return f'"{raw.decode()}"' if all(0x20 < byte < 0x7F and byte != 0x22 for byte in raw) else raw.hex().upper()


def syscall(
    serial,
    number,
    *,
    args=(),
    result=0,
    pid=100,
    ppid=1,
    uid=USER,
    euid=None,
    auid=UNSET,
    session=UNSET,
    exe="/bin/sh",
    key="process",
    arch="c000003e",
    extra=(),
    paths=(),
    cwd="/work",
    at=0,
):
    """The lines of one event. Each path is a name, its role, and perhaps its inode and mode."""
    outcome = "" if result is None else f" success={'no' if result < 0 else 'yes'} exit={result}"
    registers = " ".join(f"a{position}={value:x}" for position, value in enumerate((*args, 0, 0, 0, 0)[:4]))
    call = (
        f"arch={arch} syscall={number}{outcome} {registers} items={len(paths)} ppid={ppid} pid={pid} auid={auid} "
        f"uid={uid} gid=5 euid={uid if euid is None else euid} suid=5 fsuid=5 egid=5 sgid=5 fsgid=5 tty=(none) "
        f'ses={session} comm="sh" exe={string(exe)} subj=unconfined key={string(key) if key else "(null)"}'
    )
    records = [("SYSCALL", call), *extra]
    if paths:
        records.append(("CWD", f"cwd={string(cwd)}"))
        records += [("PATH", _item(position, *path)) for position, path in enumerate(paths)]
    records.append(("PROCTITLE", 'proctitle="sh"'))
    return [record(kind, serial, body, at) for kind, body in records]


def _item(position, name, role, inode=9, mode="0100644"):
    return (
        f"item={position} name={string(name) if name else '(null)'} inode={inode} dev=fe:00 mode={mode} "
        f"ouid=5 ogid=5 rdev=00:00 nametype={role} cap_fp=0"
    )


def execve(serial, *argv, number=59, **options):
    bodies = [f"argc={len(argv)}"]
    for position, argument in enumerate(argv):
        if len(argument) < 3000:
            bodies[-1] += f" a{position}={string(argument)}"
            continue
        digits = (argument if isinstance(argument, bytes) else argument.encode()).hex().upper()
        bodies[-1] += f" a{position}_len={len(digits)} a{position}[0]={digits[:7000]}"
        bodies += [f" a{position}[{at // 7000}]={digits[at : at + 7000]}" for at in range(7000, len(digits), 7000)]
    extra = [("EXECVE", body) for body in bodies]
    return syscall(serial, number, extra=extra, paths=[("/bin/sh", "NORMAL")], **options)


def fork(serial, child, **options):
    return syscall(serial, 56, args=[0x1200011], result=child, **options)


def exit_group(serial, status=0, **options):
    return syscall(serial, 231, args=[status], result=None, **options)


def openat(serial, name, flags, **options):
    return syscall(serial, 257, args=[AT_FDCWD, 0, flags], result=3, paths=[(name, "NORMAL")], key="file", **options)


def message(serial, at=0):
    return [record("SERVICE_START", serial, "pid=1 uid=0 auid=0 ses=1 msg='unit=cron res=success'", at)]


def change(serial, body, at=0):
    return [record("CONFIG_CHANGE", serial, body, at), *syscall(serial, 44, uid=0, pid=7, key=None, at=at)]


def daemon(what):
    return [record(f"DAEMON_{what}", 7777, "op=any auid=0 pid=9 res=success")]


def commands(serials, **options):
    return [line for serial in serials for line in execve(serial, "echo", str(serial), **options)]


def log(*events):
    return b"".join(line for event in events for line in event)
