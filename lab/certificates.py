"""One authority per lab, and one certificate that all its servers present."""

import trustme

from lab.common import RUN

CA = RUN / "ca.crt"
CERTIFICATE = RUN / "server.crt"
KEY = RUN / "server.key"


def issue(*addresses: str) -> None:
    authority = trustme.CA()
    server = authority.issue_cert(*addresses, common_name="lab")
    authority.cert_pem.write_to_path(CA)
    server.cert_chain_pems[0].write_to_path(CERTIFICATE)
    server.private_key_pem.write_to_path(KEY)
