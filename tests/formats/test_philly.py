from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.formats.traces.philly import PhillyRow, parse_philly, read_team_nodes
from phalanx.model.errors import InvalidInput

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

HEADER = "timestamp,duration,num_gpus,gpu_time,cluster\n"
TRACE = HEADER + "2020-03-14 13:00:05,1234.5,12,14814.0,12e3\n2020-03-02 07:00:00,66.0,1,66.0,視覚\n"
ROWS = [
    PhillyRow("job-1", 0, 66, 1, "視覚"),
    PhillyRow("job-2", 12 * 86400 + 6 * 3600 + 5, 1234.5, 12, "12e3"),
]


def trace(times=("2020-03-02 07:00:00",), durations=("1",), gpus="1"):
    return HEADER + "".join(f'"{at}","{ran}",{gpus},0,a\n' for at in times for ran in durations)


def test_rows_come_by_time_and_the_limit_takes_the_earliest():
    assert parse_philly(TRACE, "f") == ROWS
    assert parse_philly(TRACE, "f", limit=1) == ROWS[:1]


@pytest.mark.parametrize(("gpus", "layout"), [(1, (1, 1)), (8, (1, 8)), (12, (2, 6)), (17, (3, 6))])
def test_a_job_is_the_fewest_equal_pods(gpus, layout):
    (row,) = parse_philly(trace(gpus=gpus), "f")
    assert (row.pods, row.gpus_per_pod) == layout


@pytest.mark.parametrize(
    "text",
    [
        TRACE.replace("\n", "\r\n"),
        TRACE.replace("\n", "\r"),
        TRACE.replace(",", "\t"),
        TRACE.replace(",", " | "),
        TRACE.replace("\n", ",,\n"),
        "sep=;\n" + TRACE.replace(",", ";").replace(".", ","),
        TRACE.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        TRACE.replace("1234.5", '"1,234.5"'),
        TRACE.replace("1234.5", "1\u202f234.5").replace("66.0,1", "٦٦,１"),  # noqa: RUF001
        "Our jobs, March\n\n" + TRACE.replace("\n", '\n\n# a note,"open\n,,,,\n'),
        TRACE.replace("num_gpus", "Num GPUs"),
    ],
)
def test_a_spreadsheets_version_reads_the_same(text):
    assert parse_philly(text, "f") == ROWS


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d %b %Y %H:%M:%S UTC",
        "%a, %B %d, %Y %H:%M:%S",
        "%Y年%m月%d日 %H:%M:%S",
    ],
)
def test_any_clear_spelling_of_a_date_reads_the_same(spelling):
    times = [
        datetime.fromisoformat(at).strftime(spelling) for at in ("2020-03-02T07:00", "2020-03-14T13:00:05")
    ]
    assert [row.submit_seconds for row in parse_philly(trace(times), "f")] == [0, ROWS[1].submit_seconds]


def test_zones_and_unix_times_are_one_clock():
    times = ["1583132400", "1583132401000", "2020-03-02T08:00:02+01:00", "2 Mar 2020 09:00:03 GMT+2"]
    assert [row.submit_seconds for row in parse_philly(trace(times), "f")] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (trace(["01/02/2020 07:00"]), 'f, line 2, timestamp: "01/02/2020 07:00" is ambiguous'),
        (trace(["13/02/2020", "02/13/2020"]), "line 3, timestamp: .* another order"),
        (trace(["10/9/17 07:00"]), "four-digit year"),
        (trace(["07:00:00"]), "is not a date"),
        (trace(["March 2020"]), "is not a date"),
        (trace(["43892.29"]), "is not a date"),
        (trace(["2020-03-02 07:00 CST"]), "known zone"),
        (trace(["2020-03-02 07:00", "2020-03-02 07:00Z"]), "line 3.*time zone"),
        (trace(durations=["5", "1,234"]), 'line 3, duration: "1,234" may be 1234 or 1.234'),
        (trace(durations=["1.234"]).replace(",", ";"), "may be 1.234 or 1234"),
        (trace(durations=["1.5", "1,5"]), "line 3, duration: .* not written like those above"),
        (trace(durations=["nan"]), "is not a number"),
        (trace(durations=["-1"]), "out of range"),
        (trace(gpus="0.5"), "num_gpus: .* not a whole number"),
        (TRACE.replace("12e3", ""), "line 2, cluster"),
        (TRACE.replace("12e3", "\x1b[2J"), r'cluster: "\\x1b\[2J" is not'),
        (TRACE.replace("1234.5", "1,234.5"), "line 2: has 6 fields where the header has 5"),
        (TRACE.replace("12e3", '"12e3'), "line 2: is not CSV"),
        (TRACE.replace("cluster", "team"), "has no column cluster"),
        (TRACE.replace("gpu_time", "duration"), "the column duration twice"),
        (HEADER, "no jobs"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_unclear_trace_is_refused_with_the_place_and_the_cause(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_philly(text, "f")


def test_a_team_owns_nodes_once(tmp_path):
    path = tmp_path / "teams.csv"
    path.write_text("vc;node num\na;3\nb;1\n", encoding="utf-8-sig")
    assert read_team_nodes(path) == {"a": 3, "b": 1}
    path.write_text("vc,node num\na,3\na,1\n")
    with pytest.raises(InvalidInput, match='line 3, vc: "a" is given twice'):
        read_team_nodes(path)


@quick
@given(
    st.integers(0, len(TRACE)),
    st.integers(0, 6),
    st.text('0123456789,;.:/-+eEZ" \n#', max_size=6) | st.text(max_size=3),
)
def test_a_damaged_trace_gives_sound_rows_or_an_error(at, cut, inserted):
    try:
        rows = parse_philly(TRACE[:at] + inserted + TRACE[at + cut :], "f")
    except InvalidInput as error:
        assert error.field.startswith("f")
    else:
        assert rows[0].submit_seconds == 0 <= rows[-1].submit_seconds
        assert all(row.run_seconds >= 0 and 1 <= row.gpus_per_pod <= 8 and row.team for row in rows)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_teams_name_is_the_same_in_any_encoding_that_excel_saves(tmp_path, encoding):
    (tmp_path / "teams.csv").write_text("vc;node num\nÉquipe “Müller”;3\n", encoding=encoding)

    assert read_team_nodes(tmp_path / "teams.csv") == {"Équipe “Müller”": 3}
