"""Writes the API server's certificate and tokens, and a kubeconfig for each of its users."""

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
from phalanx.sandbox.planes import planes
from phalanx.sandbox.ports import HOST
from phalanx.sandbox.real.layout import GATEWAY

# Named as a service account, so that the API server's flow control treats it as in a real cluster.
SERVICES_USER = "system:serviceaccount:phalanx-system:phalanx"


def nodes_kubeconfig(folder: Folder) -> Path:
    """For the real nodes and their DNS, which reach the API server through the gateway."""
    return folder.keys / "nodes.kubeconfig"


def write_credentials(folder: Folder, memory: Memory) -> None:
    if not _certificate_names_the_gateway(folder.keys):
        _write_certificates(folder.keys)
    write_private(
        folder.keys / "tokens.csv",
        f"{memory.admin_token},admin,admin,system:masters\n"
        f"{memory.services_token},{SERVICES_USER},phalanx,system:serviceaccounts\n",
    )
    authority = b64encode((folder.keys / "ca.crt").read_bytes()).decode()
    wanted = [(nodes_kubeconfig(folder), f"https://{GATEWAY}", memory.admin_token)]
    for plane in planes(folder, memory):
        wanted.append((plane.kubeconfig, on_host := f"https://{HOST}:{plane.port}", memory.admin_token))
        wanted.append((plane.services_kubeconfig, on_host, memory.services_token))
    for path, server, token in wanted:
        cluster = {"server": server, "certificate-authority-data": authority}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        write_private(path, yaml.safe_dump(kubeconfig))


def _certificate_names_the_gateway(keys: Path) -> bool:
    if not (keys / "ca.crt").exists():
        return False
    extensions = x509.load_pem_x509_certificate((keys / "server.crt").read_bytes()).extensions
    return (
        x509.IPAddress(ip_address(GATEWAY))
        in extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    )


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

    # The accounts' tokens outlast a new certificate.
    new_keys = {"server.key": server} | (
        {} if (keys / "accounts.key").exists() else {"accounts.key": accounts}
    )
    for file, key in new_keys.items():
        text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        write_private(keys / file, text.decode())
    names = x509.SubjectAlternativeName(
        [x509.IPAddress(ip_address(HOST)), x509.IPAddress(ip_address(GATEWAY)), x509.DNSName("localhost")]
    )
    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    write_private(keys / "server.crt", certificate("apiserver", server, names, serves))
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    write_private(
        keys / "ca.crt", certificate("phalanx-sandbox", authority, is_authority, signs_certificates)
    )
