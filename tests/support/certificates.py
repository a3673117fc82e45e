"""Throw-away certificates for a broker on loopback."""

import subprocess


def make_certificates(folder):
    """Write `ca`, `server`, `client` and an unrelated `other` authority, as .crt and .key."""
    for name in ("ca", "other", "server", "client"):
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
        signed += ["-addext", "basicConstraints=CA:FALSE"]
        authority = ["-addext", "keyUsage=keyCertSign"]
        command = f"openssl req -x509 -nodes -newkey ed25519 -days 2 -subj /CN={name}".split()
        command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command += signed if name in ("server", "client") else authority
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
