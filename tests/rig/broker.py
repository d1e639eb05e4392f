"""A real Kafka that demands TLS and a password or a token, and a stand-in for the provider of its tokens."""

import contextlib
import json
import subprocess
import time

import jwt
from aiohttp import BasicAuth, test_utils, web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from phalanx.sandbox import downloads
from tests.rig.object_store import free_port
from tests.rig.servers import Server

PASSWORD = "correct-horse-battery"
_SECURITY = "org.apache.kafka.common.security"


class Broker:
    def __init__(self, keys):
        """`keys` has a certificate for 127.0.0.1, as a sandbox's folder does."""
        self.port = free_port()
        self.section = {
            "bootstrapServers": f"127.0.0.1:{self.port}",
            "securityProtocol": "SASL_SSL",
            "caFile": str(keys / "ca.crt"),
        }
        self.signing_key = rsa.generate_private_key(65537, 2048)
        self.server = None
        self.tokens_given = 0

    def token(self, seconds=3600, audience="kafka"):
        now = int(time.time())
        claims = {"sub": "phalanx", "aud": audience, "iat": now, "exp": now + seconds}
        return jwt.encode(claims, self.signing_key, "RS256", {"kid": "only"})

    @contextlib.asynccontextmanager
    async def provider(self, seconds=3600):
        """Yields the section `kafka` of a config that gets its tokens there."""

        async def grant(request):
            if BasicAuth.decode(request.headers["Authorization"])[:2] != ("phalanx", PASSWORD):
                return web.json_response({"error": "invalid_client"}, status=401)
            assert dict(await request.post()) == {"grant_type": "client_credentials", "scope": "kafka"}
            self.tokens_given += 1
            return web.json_response({"access_token": self.token(seconds), "expires_in": seconds})

        async with test_utils.RawTestServer(grant, host="127.0.0.1") as server:
            oauth = {
                "tokenUrl": str(server.make_url("/token")),
                "scope": "kafka",
                "extensions": {"pool": "a"},
            }
            login = {"saslMechanism": "OAUTHBEARER", "saslUsername": "phalanx", "saslPassword": PASSWORD}
            yield self.section | login | {"oauth": oauth}


@contextlib.contextmanager
def secure_broker(keys, folder):
    """Await its `server.listening()` before use."""
    broker, controller = Broker(keys), free_port()
    key = serialization.load_pem_private_key((keys / "server.key").read_bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "keystore.pem").write_bytes(pkcs8 + (keys / "server.crt").read_bytes())
    public = jwt.algorithms.RSAAlgorithm.to_jwk(broker.signing_key.public_key(), as_dict=True)
    (jwks := folder / "jwks.json").write_text(json.dumps({"keys": [public | {"kid": "only"}]}))
    scram = f'{_SECURITY}.scram.ScramLoginModule required username="phalanx" password="{PASSWORD}";'
    bearer = "listener.name.sasl_ssl.oauthbearer"
    (folder / "kafka.properties").write_text(f"""
        process.roles=broker,controller
        node.id=1
        controller.quorum.voters=1@127.0.0.1:{controller}
        listeners=SASL_SSL://127.0.0.1:{broker.port},CONTROLLER://127.0.0.1:{controller}
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=SASL_SSL
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
        sasl.enabled.mechanisms=SCRAM-SHA-256,OAUTHBEARER
        sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256
        listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={scram}
        {bearer}.sasl.jaas.config={_SECURITY}.oauthbearer.OAuthBearerLoginModule required;
        {bearer}.sasl.server.callback.handler.class={_SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler
        {bearer}.connections.max.reauth.ms=3600000
        sasl.oauthbearer.jwks.endpoint.url={jwks.as_uri()}
        sasl.oauthbearer.expected.audience=kafka
        sasl.oauthbearer.clock.skew.seconds=0
        ssl.keystore.type=PEM
        ssl.keystore.location=keystore.pem
        ssl.truststore.type=PEM
        ssl.truststore.location={keys / "ca.crt"}
        log.dirs=kafka
        offsets.topic.replication.factor=1
        offsets.topic.num.partitions=1
        group.initial.rebalance.delay.ms=0
        group.min.session.timeout.ms=1000
    """)
    java = [downloads.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", downloads.kafka_jars() / "*"]
    java.append(f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={jwks.as_uri()}")
    storage = ["kafka.tools.StorageTool", "format", "-t", "cGhhbGFueC1zZWN1cmUtMQ", "-c", "kafka.properties"]
    user = ["--add-scram", f"SCRAM-SHA-256=[name=phalanx,password={PASSWORD}]"]
    subprocess.run([*java, *storage, *user], cwd=folder, check=True, capture_output=True)
    broker.server = Server([*java, "kafka.Kafka", "kafka.properties"], folder, broker.port)
    try:
        yield broker
    finally:
        broker.server.kill()
