"""A passkey in software, for tests that need no browser."""

import json
import os

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from fido2.cose import ES256
from fido2.utils import sha256, websafe_decode, websafe_encode
from fido2.webauthn import Aaguid, AttestationObject, AttestedCredentialData, AuthenticatorData, CollectedClientData

FLAG = AuthenticatorData.FLAG


class Device:
    def __init__(self):
        self.key, self.id = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self.credential = AttestedCredentialData.create(
            Aaguid.NONE, self.id, ES256.from_cryptography_key(self.key.public_key())
        )
        self.origin, self.flags = "http://localhost", FLAG.UP | FLAG.UV

    def _answer(self, **parts):
        response = {name: websafe_encode(value) for name, value in parts.items()}
        key_id = websafe_encode(self.id)
        return json.dumps({"id": key_id, "rawId": key_id, "type": "public-key", "response": response})

    def create(self, options):
        client = CollectedClientData.create("webauthn.create", websafe_decode(options["challenge"]), self.origin)
        data = AuthenticatorData.create(sha256(b"localhost"), self.flags | FLAG.AT, 0, self.credential)
        return self._answer(clientDataJSON=client, attestationObject=AttestationObject.create("none", data, {}))

    def sign(self, challenge):
        client = CollectedClientData.create("webauthn.get", challenge, self.origin)
        data = AuthenticatorData.create(sha256(b"localhost"), self.flags, 0)
        signature = self.key.sign(data + client.hash, ec.ECDSA(hashes.SHA256()))
        return self._answer(clientDataJSON=client, authenticatorData=data, signature=signature)


class Signer:
    """A member with an enrolled passkey, whose sign-in is no longer fresh."""

    def __init__(self, world, name, browser=None):
        self.world, self.device = world, Device()
        enrolling = browser or at_localhost(world.browser(name, fresh=True))
        options = enrolling.post("/admin/passkeys/options/").json()["publicKey"]
        enrolling.post("/admin/passkeys/", {"credential": self.device.create(options), "name": "Laptop"})
        self.browser = browser or at_localhost(world.browser(name))

    def signed(self, form):
        options = self.browser.post(f"/t/{self.world.slug}/signing/options", form).json()["publicKey"]
        return form | {"credential": self.device.sign(websafe_decode(options["challenge"]))}

    def form_for(self, operation_id, decision="approve", **fields):
        digest = self.world.operation(operation_id).approval.digest
        return self.signed({"decision": decision, "request": operation_id, "digest": digest, **fields})

    def decide(self, operation_id, decision="approve", **fields):
        return self.browser.post(self.world.page(operation_id), self.form_for(operation_id, decision, **fields))


def at_localhost(browser):
    browser.defaults |= {"SERVER_NAME": "localhost", "HTTP_HOST": "localhost"}
    return browser
