"""Writes the API server's certificate and tokens, and a kubeconfig for each of its two users."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from phalanx.sandbox.folder import Folder, Memory, write_private
from phalanx.sandbox.ports import HOST, block

# Named as a service account, so that the API server's flow control treats it as in a real cluster.
SERVICES_USER = "system:serviceaccount:phalanx-system:phalanx"


def services_kubeconfig(folder: Folder) -> Path:
    return folder.keys / "services.kubeconfig"


def write_credentials(folder: Folder, memory: Memory) -> None:
    if not (folder.keys / "ca.crt").exists():
        _write_certificates(folder.keys)
    write_private(
        folder.keys / "tokens.csv",
        f"{memory.admin_token},admin,admin,system:masters\n"
        f"{memory.services_token},{SERVICES_USER},phalanx,system:serviceaccounts\n",
    )
    cluster = {
        "server": f"https://{HOST}:{block(memory.first_port)['apiserver']}",
        "certificate-authority-data": b64encode((folder.keys / "ca.crt").read_bytes()).decode(),
    }
    tokens = {folder.kubeconfig: memory.admin_token, services_kubeconfig(folder): memory.services_token}
    for path, token in tokens.items():
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        write_private(path, yaml.safe_dump(kubeconfig))


def _write_certificates(keys: Path) -> None:
    """The authority's key is thrown away, so it can vouch for nothing else."""
    authority, server, accounts = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    now = datetime.now(UTC)

    def name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

    def certificate(subject: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> str:
        builder = x509.CertificateBuilder(
            issuer_name=name("phalanx-sandbox"),
            subject_name=name(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=3650),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    for file, key in (("server.key", server), ("accounts.key", accounts)):
        text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        write_private(keys / file, text.decode())
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST)), x509.DNSName("localhost")])
    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    write_private(keys / "server.crt", certificate("apiserver", server, names, serves))
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    write_private(
        keys / "ca.crt", certificate("phalanx-sandbox", authority, is_authority, signs_certificates)
    )
