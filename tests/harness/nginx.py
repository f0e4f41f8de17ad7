"""A throwaway nginx on loopback, in front of the brokers or of their dashboards."""

import os
import shutil
import socket

import pytest

from harness.waiting import eventually

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp;
    proxy_temp_path tmp;
    fastcgi_temp_path tmp;
    uwsgi_temp_path tmp;
    scgi_temp_path tmp;
    upstream brokers {{ {upstream} }}
    server {{ {server} }}
}}
"""
GRPC = """
    listen {address} http2;
    client_max_body_size 0;
    client_body_timeout 1d;
    keepalive_requests 1000000;
    location / {{ grpc_pass grpc://brokers; }}
"""
DASHBOARD = """
    listen {address} ssl;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    location / {{ proxy_pass http://brokers; proxy_set_header Host $http_host; }}
"""


def start_nginx(processes, address, brokers, *, balance="hash $connection;"):
    """Set up as in the deployment guide. With an empty `balance`, it deals calls out in turn."""
    return _start(processes, GRPC, address, brokers, balance)


def start_dashboard_nginx(processes, address, dashboards):
    """Ends TLS with the folder's cert.pem and key.pem, and deals requests out in turn."""
    return _start(processes, DASHBOARD, address, dashboards, "")


def _start(processes, server, address, brokers, balance):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("nginx is not installed")
    upstream = balance + "".join(f" server {broker} max_fails=0;" for broker in brokers)
    path = processes.folder / "nginx.conf"
    path.write_text(CONFIGURATION.format(upstream=upstream, server=server.format(address=address)))
    process = processes.start(program, "-e", "stderr", "-p", processes.folder, "-c", path)
    eventually(lambda: not process.running or _listens(address), "nginx")
    assert process.running, process.output
    return process


def _listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
