import pytest

from phalanx.config.loading import load_settings
from phalanx.config.settings import Allowances, Dashboard, IntakeTopic, QueueRules, Settings
from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.policy import BackfillMode
from phalanx.model.scheduling.queues import Queue


@pytest.fixture
def load(tmp_path):
    def load(text="", **variables):
        (tmp_path / "phalanx.yaml").write_text(text)
        return load_settings(tmp_path / "phalanx.yaml", variables)

    return load


def test_nothing_given_means_the_defaults(load):
    assert load_settings(None, {}) == load("") == load("kafka:\nqueues:\n") == Settings()


def test_a_key_left_out_of_a_section_keeps_that_sections_default(load):
    assert load("web: {host: 0.0.0.0}").web == Dashboard("0.0.0.0", 8080)


def test_the_option_beats_the_variable_that_names_a_file(tmp_path, load):
    (tmp_path / "other.yaml").write_text("logLevel: debug")
    variables = {"PHALANX_CONFIG": str(tmp_path / "other.yaml")}
    assert load_settings(None, variables).log_level == "debug"
    assert load("logLevel: error", **variables).log_level == "error"


def test_variables_beat_the_file_key_by_key(load):
    settings = load(
        "scheduling: {backfill: {mode: preempt, drainSeconds: 5}}\nkubernetes: {context: a}",
        PHALANX_SCHEDULING__BACKFILL__MODE="safe",
        PHALANX_SCHEDULING__RECLAIM__ENABLED="false",
        PHALANX_KUBERNETES__CONTEXT="",
        PHALANX_KAFKA__SASL_PASSWORD="[no: #1",
        PHALANX_KAFKA__INTAKE_TOPICS="[{name: t, queues: [a]}]",
        PHALANX_QUEUES="[{name: a}]",
        PHALANX_WEB__PORT="81",
        PHALANX_LOG_LEVEL="debug",
    )
    backfill = settings.scheduling.backfill
    assert (backfill.mode, backfill.drain_seconds) == (BackfillMode.SAFE, 5)
    assert (settings.scheduling.reclaim.enabled, settings.kubernetes.context) == (False, None)
    assert settings.kafka.sasl_password == "[no: #1"
    assert settings.kafka.intake_topics == (IntakeTopic("t", ("a",)),)
    assert (settings.web.port, settings.log_level) == (81, "debug")


def test_variables_of_kubernetes_and_of_job_pods_are_left_alone(load):
    names = ["SERVICE_HOST", "PORT", "PORT_8080_TCP", "WEB_PORT", "WEB", "JOB", "QUEUE", "MY__SERVICE_HOST"]
    assert load(**{f"PHALANX_{name}": "tcp://phalanx:80" for name in names}) == Settings()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("PHALANX_POSTGRES__ULR", "x", 'PHALANX_POSTGRES__ULR: ULR is not a known key; did you mean "URL"'),
        ("PHALANX_WEB__PORT", "99999", r"PHALANX_WEB__PORT \(web.port\): 99999 is out of range"),
        ("PHALANX_POOLS__NAME", "a", "set all of pools in one variable"),
        ("PHALANX_JOBS__NAMESPACES", "a,b", "PHALANX_JOBS__NAMESPACES.* write a list"),
    ],
)
def test_a_bad_variable_is_named(load, variable, value, message):
    with pytest.raises(InvalidInput, match=message):
        load(**{variable: value})


def test_text_that_looks_like_something_else_stays_as_written(load):
    settings = load("pools: [{name: a, nodeSelector: {cuda: 12.10, spot: no, rack: 010, day: 2024-01-02}}]")
    assert settings.pools[0].node_selector == {
        "cuda": "12.10",
        "spot": "no",
        "rack": "010",
        "day": "2024-01-02",
    }


def test_an_entry_gives_the_queue_and_rules_that_pass_down_the_tree(load):
    settings = load("""
        pools: [{name: cpu}, {name: gpu}]
        queues:
          - {name: lab, parent: org, weight: 0.5, min: {cpu: 1.5, memory: 1e3}, max: {memory: 1E},
             reclaimable: false, namespaces: [a], maxPriority: 99, maxTimeLimitSeconds: 10,
             allow: {privileged: false, capabilities: [IPC_LOCK]}}
          - {name: org, pool: gpu, namespaces: [a, b], maxPriority: 5, maxTimeLimitSeconds: 60,
             maxPendingJobs: 7, allow: {privileged: true, hostPath: true}}
          - {name: ops, parent: org}
    """)
    assert settings.queues.queues["lab"] == Queue(
        "lab", "org", 0.5, {"cpu": 1500, "memory": 1000}, {"memory": 10**18}, reclaimable=False
    )
    assert settings.queues.pool("lab", "cpu") == "gpu"
    allowed = Allowances(host_path=True, capabilities=("IPC_LOCK",))
    assert settings.rules("lab") == QueueRules(("a",), (), 5, 10, 7, allowed)
    assert settings.rules("ops") == settings.rules("org") != settings.rules("default")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "is a list; write keys"),
        ("kafak: {}", 'kafak: is not a known key; did you mean "kafka"'),
        ("queueRules: {}", "queueRules: is not a known key"),
        ("kafka: {topic_prefix: a}", 'kafka.topic_prefix: .* did you mean "topicPrefix"'),
        ("kafka: {partitions: 0}", "kafka.partitions: 0 is out of range"),
        ("kafka: {partitions: 010}", "no leading zero"),
        ("kafka: {partitions: 1.5}", "write a whole number"),
        ("kafka: {partitions: true}", "write a whole number"),
        ("kafka: {partitions: }", "kafka.partitions: is empty"),
        ("kafka: {topicPrefix: a/b}", "kafka.topicPrefix"),
        ("kafka: {bootstrapServers: 'kafka://a:1'}", "write host:port"),
        ("kafka: {securityProtocol: SASL_SSL, saslUsername: a}", "saslPassword: is required"),
        ("kafka: {caFile: ca.pem}", "must be SSL or SASL_SSL"),
        ("kafka: {intakeTopics: [{name: phalanx.events}]}", "is written by Phalanx"),
        ("kafka: {intakeTopics: [{name: t, queues: [defualt]}]}", 'did you mean "default"'),
        ("postgres: {viewSchema: 'a\"; drop'}", "postgres.viewSchema"),
        ("postgres: {viewSchema: phalanx_store}", "must differ"),
        ("postgres: {readerRole: public}", "reserved"),
        ("postgres: {readerRole: pg_monitor}", "postgres.readerRole"),
        ("scheduling: {reclaim: {enabled: no}}", 'enabled: "no" is not valid; write true or false'),
        ("scheduling: {backfill: {mode: easy}}", "one of drain, preempt, safe"),
        ("scheduling: {repairSeconds: 1:30}", "write a number"),
        ("scheduling: {repairSeconds: -1}", "scheduling.repairSeconds: -1 is out of range"),
        ("scheduling: {schedulerNames: []}", "is empty"),
        ("jobs: {backoffSeconds: 301}", "jobs.maxBackoffSeconds"),
        ("pools: []", "pools: is empty"),
        ("pools: [{name: a}, {name: a}]", r'pools\[1\].name: "a" is given twice'),
        ("pools: [{name: a, nodeSelector: {spot: true}}]", "nodeSelector.spot: .* quotes"),
        ("queues: [{weight: 1}]", r"queues\[0\].name: is required"),
        ("queues: [{name: a b}]", r"queues\[0\].name"),
        ("queues: [{name: a, pool: gpu}]", 'queue "a" is in "gpu", which is not a pool'),
        ("queues: [{name: a, min: {memory: 16GB}}]", r"queues\[0\].min.memory: .* 16G or 16Gi"),
        ("queues: [{name: a, parent: a}]", 'queue "a" is its own ancestor'),
        ("queues: [{name: a, namespaces: []}]", "namespaces: is empty"),
        ("queues: [{name: a, namespaces: [x]}, {name: b, parent: a, namespaces: [y]}]", "parent does not"),
        ("queues: [{name: a, maxTimeLimitSeconds: 0}]", "out of range"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_the_key_and_the_cause(load, text, message):
    with pytest.raises(InvalidInput, match=rf"phalanx\.yaml: .*{message}"):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        "postgres: postgresql://me:hunter2@db/x",
        "postgres: {url: 'mysql://me:hunter2@db/x'}",
        "postgres: {url: 'postgresql://me:hunter2/x@db/x'}",
        "redis: {url: ['redis://:hunter2@db']}",
        "kafka: {saslPassword:hunter2}",
        "kafka: {bootstrapServers: 'me:hunter2@broker:9092'}",
    ],
)
def test_an_error_never_shows_a_password(load, text):
    with pytest.raises(InvalidInput) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)
