"""The servers' URLs and logins."""

import pytest

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.redis.connection import Connection
from phalanx.config.loading import parse_settings
from phalanx.config.urls import parse_postgres_url, parse_redis_url
from phalanx.model.errors import InvalidInput

BEARER = {"securityProtocol": "SASL_SSL", "saslMechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("postgres://me:a@b@a:1,[::1]:2,c/db", ("a:1", "[::1]:2", "c")),
        ("postgresql:///db?host=a,::1,/run/pg&port=1,2,3", ("a:1", "[::1]:2", "%2Frun%2Fpg:3")),
        ("postgresql:///db?host=a,b&port=7", ("a:7", "b:7")),
        ("postgresql+asyncpg:///db?host=/run/pg", ("",)),
    ],
)
def test_postgres_hosts_are_listed_as_in_libpq(url, hosts):
    assert parse_postgres_url(url).hosts == hosts


def test_sentinels_have_their_own_port_and_login():
    url = parse_redis_url("rediss+sentinel://me:x@a,[::1]:7/main/2?sentinel_password=y&ssl_ca_certs=ca")

    assert (url.hosts, url.master, url.sentinel_password) == ((("a", 26379), ("::1", 7)), "main", "y")
    assert url.plain == "rediss://me:x@a/2?ssl_ca_certs=ca"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://@a,/db", "comma with no host"),
        ("postgresql://@a:1,b:x/db", "check the port"),
        ("postgresql://@/db?host=a,b,c&port=1,2", "as many as it has hosts"),
        ("postgresql://@a/db?sslmode", "name=value"),
        ("postgresql://@a/db?sslmode=on", "sslmode must be one of disable, "),
        ("postgresql://@a/db?connect_timeout=5s", "connect_timeout must be a whole number"),
        ("postgresql://@a/db?keepalives_count=200", "from 0 to 127"),
        ("postgresql://@a/db?target_session_attrs=master", "must be one of any, "),
        ("postgresql://@a/db?channel_binding=require", "cannot do; use sslmode=verify-full"),
        ("postgresql://@a/db?require_auth=scram-sha-256", "has require_auth, which"),
        ("postgresql://@a/db?sslmode=verify-ca&sslrootcert=/no/ca", "sslrootcert: cannot read /no/ca"),
        ("redis://@a,b", "several hosts"),
        ("redis://@a?colour=red", "there is no 'colour'"),
        ("redis://@a?socket_timeout=soon", "socket_timeout"),
        ("rediss://@a?ssl_ca_certs=/no/ca", "ssl_ca_certs: cannot read /no/ca"),
        ("redis+sentinel://@a,b", "needs the master's name"),
        ("redis+cluster://@a/1", "has only 0"),
        ("redis+cluster://@a?retry_on_timeout=1", "cannot be used with a cluster"),
    ],
)
def test_a_bad_url_is_refused_before_any_connection_and_its_password_is_not_shown(url, message):
    server = "redis" if url.startswith("redis") else "postgres"
    with pytest.raises(InvalidInput, match=f"{server}.url: .*{message}") as caught:
        settings = parse_settings({server: {"url": url.replace("@", "me:hunter2@")}})
        Connection(settings.redis), Database(settings.postgres)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        (BEARER, "kafka.oauth: needs exactly one"),
        (BEARER | {"oauth": {"tokenFile": "a", "awsRegion": "b"}}, "kafka.oauth: needs exactly one"),
        (BEARER | {"oauth": {"tokenUrl": "https://a.example"}}, "saslUsername: is required"),
        (BEARER | {"oauth": {"tokenUrl": "http://a.example"}}, "starts with https://"),
        (BEARER | {"oauth": {"tokenFile": "a", "extensions": {"auth": "b"}}}, "extensions: "),
        ({"oauth": {"tokenFile": "a"}}, "must be OAUTHBEARER"),
        ({"saslMechanism": "OAUTHBEARER"}, "must be SASL_SSL"),
    ],
)
def test_a_source_of_tokens_must_be_whole(kafka, message):
    with pytest.raises(InvalidInput, match=message):
        parse_settings({"kafka": kafka})
