"""Runs whole projects in child processes."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.support.needs import ROOT, need
from tests.support.shop import wait_until

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{ listen 127.0.0.1:{port}; {locations} }}
}}
"""


def _environment(variables):
    inherited = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
    return inherited | (variables or {})


def run(*arguments, cwd=ROOT, variables=None, python=sys.executable):
    done = subprocess.run(
        [python, *map(str, arguments)],
        cwd=cwd,
        env=_environment(variables),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def started(command, cwd=ROOT, variables=None):
    """Runs a process for the length of the block."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=cwd, env=_environment(variables), **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def listening(port, command, cwd=ROOT, variables=None):
    """Runs a server for the length of the block."""
    with started(command, cwd, variables) as server:
        wait_until(lambda: _answers(port) or server.poll() is not None)
        assert server.poll() is None, f"{command} ended with status {server.returncode}"
        yield


def serving(port, cwd=ROOT, variables=None, python=sys.executable):
    command = [python, "manage.py", "runserver", "--noreload", f"127.0.0.1:{port}"]
    return listening(port, command, cwd, variables)


def nginx_serving(port, locations, folder):
    nginx = need(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    configuration = folder / "nginx.conf"
    configuration.write_text(
        NGINX.format(folder=folder, port=port, temporary=temporary, locations=locations)
    )
    return listening(port, [nginx, "-e", "stderr", "-p", folder, "-c", configuration])
