"""nginx and MinIO, started on the loopback address."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import time

HOST = "127.0.0.1"
ACCESS_KEY = "surveyor"
SECRET_KEY = "not/a+real=secret"


def program(name):
    return shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(words, port, log, variables=None):
    with open(log, "w") as file, subprocess.Popen(words, env=variables, stdout=file, stderr=file) as server:
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.02)
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def nginx(root, folder, certificate):
    """Serves `root`, and gives its `http://` and `https://` URLs. `certificate` is a PEM file that has the key too.

    Under `whole/` it ignores ranges, under `busy/` it takes two requests at once, and `moved/` redirects to HTTPS.
    """
    plain, secure = free_ports(2)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; user {getpass.getuser()}; pid {folder}/pid; events {{}}
        http {{
            {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            access_log off;
            gzip on; gzip_types *;
            limit_conn_zone $server_port zone=ports:64k;
            server {{
                listen {HOST}:{plain}; listen {HOST}:{secure} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {certificate};
                root {root};
                location /whole/ {{ alias {root}/; max_ranges 0; }}
                location /busy/ {{ alias {root}/; limit_conn ports 2; limit_rate 1m; }}
                location ~ ^/moved/(.*) {{ return 301 https://{HOST}:{secure}/$1; }}
            }}
        }}""")
    with running([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], secure, folder / "log"):
        yield f"http://{HOST}:{plain}", f"https://{HOST}:{secure}"


@contextlib.contextmanager
def minio(folder):
    """Gives the host and port of an empty store."""
    port, console = free_ports(2)
    # With these it calls nobody.
    variables = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
    variables |= {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "PATH": os.environ["PATH"]}
    addresses = ["--address", f"{HOST}:{port}", "--console-address", f"{HOST}:{console}"]
    with running([program("minio"), "server", *addresses, folder / "data"], port, folder / "log", variables):
        yield f"{HOST}:{port}"
