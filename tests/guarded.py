"""A controller with TLS and tokens, as a real process on loopback."""

import json
import secrets
import subprocess

from cluster import first_json_line, grpcurl
from harness import baton

ROLES = ("admin", "reader", "worker")


def openssl(folder, name, *options):
    """Makes NAME.key and NAME.crt."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def write_keys(folder):
    """Writes a file for each role's token, two authorities, and head.crt from the first."""
    for role in (*ROLES, "stranger"):
        (folder / role).write_text(secrets.token_hex(32) + "\n")
    for authority in ("ca", "other-ca"):
        openssl(folder, authority)
    openssl(
        *(folder, "head", "-CA", "ca.crt", "-CAkey", "ca.key"),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-addext", "subjectAltName=DNS:head,DNS:localhost"),
    )
    return folder


class Guarded:
    """A controller with tokens, and with TLS unless told otherwise."""

    def __init__(self, folder, spawn, keys, *options, tls=True):
        self.folder, self.spawn, self.keys = folder, spawn, keys
        self.options = [*options, *(f"--{role}-token-file={keys / role}" for role in ROLES)]
        self.trust = ["--tls-ca", keys / "ca.crt"] if tls else []
        if tls:
            self.options += ["--tls-cert", keys / "head.crt", "--tls-key", keys / "head.key"]
        self.port = 0
        self.start()

    def start(self):
        self.controller = self.spawn(
            *("baton", "controller", "--json", "--state-dir", self.folder / "state"),
            *("--listen", self.port, "--metrics-listen", 0, *self.options),
        )
        started = first_json_line(self.controller)
        self.port = int(started["address"].rsplit(":", 1)[1])
        self.address, self.metrics_address = f"localhost:{self.port}", started["metrics_address"]

    def token(self, role):
        return (self.keys / role).read_text().strip()

    def flags(self, role):
        token = ["--token-file", self.keys / role] if role else []
        return ["--controller", self.address, *self.trust, *token]

    def client(self, role, *arguments, **options):
        return baton(*arguments, *self.flags(role), **options)

    def step(self):
        return json.loads(self.client("reader", "status", "tiny", "--json").stdout)["step"]

    def worker(self, *flags, **options):
        return self.spawn("baton", "worker", "--device", "cpu", "--threads", 1, *flags, **options)

    def grpcurl(self, role, method, request=None):
        """Returns what it printed, be that an answer or an error."""
        options = ["-cacert", self.keys / "ca.crt"] if self.trust else ["-plaintext"]
        options += ["-H", f"authorization: Bearer {self.token(role)}"] if role else []
        result = grpcurl(self.address, method, request or {}, options)
        return result.stdout + result.stderr
