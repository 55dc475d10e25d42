"""Run by a copy of Python that has an agent's name. It evaluates each line of its input, and prints the value."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys


def hook(command, payload, piped=False):
    """Runs it as Claude Code does, or as Codex does. Returns what it printed."""
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    if piped:
        return subprocess.run(command, shell=True, input=data, stdout=subprocess.PIPE, check=True).stdout.decode()
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen(command, shell=True, stdin=theirs, stdout=subprocess.PIPE) as client:
        theirs.close()
        try:
            ours.sendall(data)
            ours.shutdown(socket.SHUT_WR)
        except ConnectionError:
            pass  # it was refused
        printed = client.stdout.read().decode()
    assert client.returncode == 0
    return printed


def closed_hook(command, payload, stdout, stderr):
    """Its input is closed before it starts. Each output is `pipe`, or one of two sockets that stay open."""
    (ours, theirs), out, err = (socket.socketpair() for _ in range(3))
    with ours:
        ours.sendall(json.dumps(payload).encode())
    outputs = {"out": out[1], "err": err[1], "pipe": subprocess.PIPE}
    subprocess.run(command, shell=True, stdin=theirs, stdout=outputs[stdout], stderr=outputs[stderr], check=True)


def shell(command):
    """A tool's shell. Its input is a socket that the agent made, and wrote nothing to."""
    return hook(command, b"")


def export(port, authority, *records):
    attributes = ([{"key": key, "value": {"stringValue": text}} for key, text in each.items()] for each in records)
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": each} for each in attributes]}]}]}
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cafile=authority))
    try:
        connection.request("POST", "/v1/logs", json.dumps(body))
        return connection.getresponse().status
    except OSError:
        return None
    finally:
        connection.close()


def plugin(path, agent, payload):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        try:
            connection.sendall(f"{agent}\n{json.dumps(payload)}".encode())
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)
        except ConnectionError:
            pass  # it was refused


def knock(path, times):
    for _ in range(times):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)


if __name__ == "__main__":
    for line in sys.argv[1:] or sys.stdin:
        os.write(1, json.dumps(eval(line)).encode() + b"\n")
