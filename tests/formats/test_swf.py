import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.formats.traces.swf import SwfLog, SwfRow, parse_swf
from phalanx.model.errors import InvalidInput

HEADER = "; MaxProcs: 8\n"


def line(job, at=0, ran=10, given=1, asked=-1, limit=-1, user=-1):
    return f"{job} {at} 0 {ran} {given} -1 -1 {asked} {limit} -1 1 {user} 1 -1 -1 -1 -1 -1\n"


BODY = line(1, 5, 7.5, 2, 4, 60, user=3) + line(2, 9, 100, 2, limit=30)
LOG = SwfLog(8, [SwfRow("job-1", 5, 7.5, 60, 4, "3"), SwfRow("job-2", 9, 30, 30, 2, "")], 0)


def test_the_request_gives_the_pods_and_the_limit_cuts_the_run():
    assert parse_swf(HEADER + BODY, "f") == LOG


def test_a_job_with_no_limit_has_its_run_time():
    assert parse_swf(HEADER + line(1, ran=12), "f").rows[0].time_limit_seconds == 12


def test_the_limit_counts_the_earliest_rows_that_are_kept():
    body = (
        line(1, ran=0) + line(2, given=-1) + line(3, asked=9) + line(4, at=7) + line(5, at=3) + line(6, at=3)
    )
    log = parse_swf(HEADER + body, "f", limit=2)
    assert ([row.name for row in log.rows], log.skipped) == (["job-5", "job-6"], 3)


@pytest.mark.parametrize(
    "body",
    [
        BODY.replace("\n", "\r\n"),
        BODY.replace("\n", "\r"),
        BODY.replace(" ", "\t"),
        BODY.replace(" ", ","),
        BODY.replace(" ", ", "),
        BODY.replace(" ", " ; "),
        BODY.replace(" ", ";").replace(".", ","),
        BODY.replace(".", ","),
        BODY.replace("\n", " ; заметка\n\n# more\n"),
        "job submit wait run\n" + BODY,
    ],
)
def test_another_layout_reads_the_same(body):
    assert parse_swf(HEADER + body, "f") == LOG


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY, "MaxProcs: 128"),
        ("; MaxProcs: 1,024\n" + BODY, "line 1: MaxProcs: .* not a whole number"),
        (HEADER + "; MaxProcs: 9\n" + BODY, "line 2: MaxProcs: is given twice"),
        (HEADER + BODY[:-7], "f, line 3: has 16 fields"),
        (HEADER + BODY + line(1), "line 4: job 1 is given twice"),
        (HEADER + line("x"), r"line 2: field 1 \(job number\)"),
        (HEADER + line(1, ran="1,234"), r'field 4 \(run time\): "1,234"'),
        (HEADER + line(1, ran="nan"), "field 4"),
        (HEADER + line(1, at=-1), "is negative"),
        (HEADER + line(1, given=1.5), "whole numbers"),
        (HEADER, "has no job"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_unclear_log_is_refused_with_the_place_and_the_cause(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_swf(text, "f")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 120), st.integers(0, 4), st.text("0123456789,;.-e \n#", max_size=5) | st.text(max_size=3)
)
def test_a_damaged_log_gives_sound_rows_or_an_error(at, cut, inserted):
    text = HEADER + BODY
    try:
        log = parse_swf(text[:at] + inserted + text[at + cut :], "f")
    except InvalidInput as error:
        assert error.field.startswith("f")
    else:
        assert 0 <= log.rows[0].submit_seconds <= log.rows[-1].submit_seconds
        assert all(
            0 < r.pods <= log.processors and 0 < r.run_seconds <= r.time_limit_seconds for r in log.rows
        )
