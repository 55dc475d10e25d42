"""Runs `sentinel`, whose sensor then hands its eBPF programs to the benchmark, which attaches and detaches them."""

import os
import runpy
import socket
import sys

from sentinel.system import wire

SENSOR = "sentinel.host.sensor"
SOCKET = "programs.sock"  # in the daemon's working folder


def hand_over(program, tracepoint):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as benchmark:
        benchmark.connect(SOCKET)
        socket.send_fds(benchmark, [tracepoint.encode()], [program])
    return os.dup(program)  # for the sensor to close, in place of the attachment


if __name__ == "__main__":
    del sys.argv[0]
    if sys.argv[0] == SENSOR:
        from sentinel.host.ebpf import kernel

        kernel.attach = hand_over
        runpy.run_module(SENSOR, run_name="__main__")
    else:
        usual, this = wire.python, [sys.executable, "-P", __file__]
        wire.python = lambda module, *rest: [*this, module, *rest] if module == SENSOR else usual(module, *rest)
        runpy.run_path(sys.argv[0], run_name="__main__")
