"""Starting safely: the token, addresses, TLS and the allow-list."""

import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import oncotriage
from oncotriage.errors import UserError
from oncotriage.storage.workspace import Workspace
from tests.service.support import Laboratory, Service, findings, logged, message, obr, obx, oru, pid

IDIOM_EXAMPLE = {"age": 70, "sex": "F", "hb": 100, "mcv": 80}


def certificate(folder):
    """One that vouches for itself, for 127.0.0.1."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def test_a_published_model_is_served_with_no_workspace_and_keeps_its_token(tmp_path):
    with Service(tmp_path, "--model", "idiom", token="") as service:
        assert service.url.startswith("http://127.0.0.1:")
        assert service.mllp_port is None
        (answer,) = service.score(IDIOM_EXAMPLE)
        assert answer["risk"] == pytest.approx(0.0232029, rel=1e-5)
        assert (answer["risk_group"], answer["risk_of"]) == ("moderate", "gastrointestinal cancer")
        assert len(service.token) >= 32
        assert service.token not in service.errors + str(service.about)
    own = tmp_path / "oncotriage-service"
    assert [path.stat().st_mode & 0o077 for path in (own, Path(service.about["token_file"]))] == [0, 0]
    assert [entry["risk"] for entry in logged(own)] == [answer["risk"]]
    arguments = ("--model", "idiom", "--mllp-port", 0, "--allow", "127.0.0.2")
    with Service(tmp_path, *arguments, token="") as again:
        assert again.token == service.token
        sent = message(pid("P", "19540101", "F"), obr("R"), obx("Haemoglobin", 10, "g/dL"), obx("MCV", 80))
        with Laboratory(again.mllp_port, source="127.0.0.2") as allowed:
            assert findings(allowed.ask(sent)).items() >= {"RISK": "2.3203", "RISK_GROUP": "moderate"}.items()
        with Laboratory(again.mllp_port) as stranger, suppress(ConnectionError):
            stranger.send(sent)
            assert stranger.receive() is None
    assert len(logged(own)) == 2


def test_tls_covers_both_ports_and_can_require_a_clients_certificate(workspace, row):
    cert, key = certificate(workspace)
    with (workspace / "study.yaml").open("a") as study:
        study.write("\nservice:\n  tls: {certificate: cert.pem, key: key.pem, client_authority: cert.pem}\n")
    anonymous, known = (ssl.create_default_context(cafile=cert) for _ in range(2))
    known.load_cert_chain(cert, key)
    with Service(workspace, "--mllp-port", 0, verify=known) as service:
        (answer,) = service.score(row)
        with Laboratory(service.mllp_port, known) as laboratory:
            assert findings(laboratory.ask(oru(row)))["BAND"] == answer["band"] != "not_scored"
        for url in (service.url, service.url.replace("https", "http")):
            with pytest.raises(httpx.TransportError):
                httpx.get(f"{url}/health", verify=anonymous, trust_env=False)


def test_an_unsafe_or_impossible_start_is_refused_with_its_cause(tmp_path, monkeypatch):
    def refusal(**options):
        with pytest.raises(UserError) as caught:
            oncotriage.serve(tmp_path, **{"model": "idiom", "port": 0} | options)
        return str(caught.value)

    cert, key = certificate(tmp_path)
    assert "has no study.yaml" in refusal(model=None)
    assert "both --tls-cert and --tls-key" in refusal(tls_cert=cert)
    assert "the key must match" in refusal(tls_cert=cert, tls_key=cert)
    assert "hl7 allow" in refusal(allow=["the laboratory"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(port=taken.getsockname()[1])
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    assert "unencrypted" in refusal(host="0.0.0.0")
    monkeypatch.setenv("ONCOTRIAGE_TOKEN", "short")
    assert "16 characters" in refusal(host="0.0.0.0", tls_cert=cert, tls_key=key)


def test_the_service_section_is_no_part_of_what_training_sees(trained, served, tmp_path):
    section = (served / "study.yaml").read_text().partition("\nservice:")[2]
    (tmp_path / "study.yaml").write_text(f"{(trained / 'study.yaml').read_text()}\nservice:{section}")
    with_it, without = Workspace(tmp_path).study(), Workspace(trained).study()
    assert with_it.service != without.service
    assert with_it.model_dump() == without.model_dump()
