import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from phalanx.cli.app import app
from phalanx.config.loading import load_settings, parse_settings
from phalanx.config.logs import PLACEHOLDERS
from phalanx.config.webhooks import EVENT_TYPES
from phalanx.formats.files.documents import parse_document
from phalanx.model.errors import InvalidInput

DOCS = Path(__file__).parents[2] / "docs"
HOOK = {"name": "chat", "url": "https://chat.example/private", "secret": "whsec_" + "private0" * 4}


def refusal(document):
    with pytest.raises(InvalidInput) as caught:
        parse_settings(document)
    assert "private" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("logs", "words"),
    [
        ({"archive": "logs"}, "logs.archive: is not valid"),
        ({"archive": "s3://key:private@bucket"}, "logs.archive: is not valid"),
        ({"archive": "s3://bucket/../other"}, "logs.archive: is not valid"),
        ({"s3": {"endpoint": "minio:9000"}}, "logs.s3.endpoint: is not valid"),
        ({"s3": {"endpoint": "http://key:private@minio"}}, "logs.s3.endpoint: has a login"),
        ({"s3": {"secretAccessKey": "private"}}, "logs.s3.accessKeyId: is required"),
        ({"headStartSeconds": 5}, "logs.headStartSeconds: 5 is out of range"),
        ({"urlTemplate": "https://logs.example/{pods}"}, '{pods} is not a placeholder; did you mean "pod"?'),
        ({"urlTemplate": "javascript:{pod}"}, "logs.urlTemplate: is not valid"),
        ({"urlTemplate": "https://{job}/"}, "logs.urlTemplate: is not valid"),
    ],
)
def test_a_bad_setting_for_logs_is_named(logs, words):
    assert words in refusal({"logs": logs})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": ""}, ".url: is required"),
        ({"url": "ftp://private"}, ".url: is not valid"),
        ({"url": "https:///private"}, ".url: is not a URL"),
        ({"url": "https://[private/"}, ".url: is not a URL"),
        ({"url": "https://chat.example/private\r\nHost: x"}, ".url: is not a URL"),
        ({"secret": None}, ": needs either a secret or a secretFile"),
        ({"secretFile": "/secret"}, ": needs either a secret or a secretFile"),
        ({"secret": "whsec_private0"}, ".secret: is not valid"),
        ({"secret": "private!" * 8}, ".secret: is not valid"),
        ({"events": []}, ".events: is empty"),
        ({"events": ["ended"]}, '.events[0]: "ended" is not valid; write one of accepted'),
        ({"name": "other"}, '.name: "other" is given twice'),
    ],
)
def test_a_bad_webhook_is_named_and_not_quoted(change, words):
    webhooks = [HOOK | {"name": "other"}, HOOK | change]

    assert f"notifications.webhooks[1]{words}" in refusal({"notifications": {"webhooks": webhooks}})


def test_settings_from_variables_show_no_secret():
    variables = {"PHALANX_LOGS__S3__ACCESS_KEY_ID": "id", "PHALANX_LOGS__S3__SECRET_ACCESS_KEY": "private"}

    settings = load_settings(None, variables | {"PHALANX_NOTIFICATIONS__WEBHOOKS": str([HOOK])})

    assert (settings.logs.s3.secret_access_key, settings.notifications.webhooks[0].url) == (
        "private",
        HOOK["url"],
    )
    assert "private" not in repr(settings)


@pytest.mark.parametrize("name", ["logs", "notifications"])
def test_the_configs_of_a_guide_load(name):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / f"guides/{name}.md").read_text(), re.DOTALL)

    assert examples
    assert all(parse_settings(parse_document(each, name)) != parse_settings({}) for each in examples)


def test_the_guides_submit_names_its_webhook():
    (line,) = re.findall(
        r"^phalanx submit (.*)", (DOCS / "guides/notifications.md").read_text(), re.MULTILINE
    )

    result = CliRunner().invoke(app, ["submit", "--dry-run", "-o", "yaml", *line.split()])

    assert parse_document(result.stdout, "the output")[0]["notify"] == ["chat"]


def test_the_docs_have_every_placeholder_and_a_webhook_can_have_every_event_of_a_job():
    table = (DOCS / "reference/messages.md").read_text().split("| `type` | Meaning |")[1].split("\n\n")[0]
    types = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))

    assert set(types) - {"duplicate", "rejected"} == set(EVENT_TYPES)
    assert [
        name for name in PLACEHOLDERS if f"`{{{name}}}`" not in (DOCS / "guides/logs.md").read_text()
    ] == []
