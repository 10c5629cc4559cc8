"""A private CA with certificates for a broker and a client, and a stranger's beside them."""

import trustme
from cryptography.hazmat.primitives import serialization as pem

KEY_PASSWORD = "open-sesame-91c2"


class Certificates:
    def __init__(self, folder):
        def saved(name, data):
            (folder / name).write_bytes(data)
            return folder / name

        ca, other = trustme.CA(), trustme.CA()
        server = ca.issue_cert("127.0.0.1")
        client, stranger = (each.issue_cert("app.test", common_name="app") for each in (ca, other))
        self.ca = saved("ca.pem", ca.cert_pem.bytes())
        self.other_ca = saved("other-ca.pem", other.cert_pem.bytes())
        self.server = saved("server.pem", _key(server) + server.cert_chain_pems[0].bytes())
        self.client = saved("client.pem", client.cert_chain_pems[0].bytes())
        self.locked_key = saved("client.key", _key(client, KEY_PASSWORD))
        self.stranger = saved("stranger.pem", stranger.private_key_and_cert_chain_pem.bytes())


def _key(certificate, password=None):
    """In PKCS #8, the only form that Kafka reads."""
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = pem.BestAvailableEncryption(password.encode()) if password else pem.NoEncryption()
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)
