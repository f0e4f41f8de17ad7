"""Self-signed certificates for 127.0.0.1, each of which is its own authority."""

import subprocess


def certify(folder, name):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-out", cert, "-keyout", key)
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return cert, key
