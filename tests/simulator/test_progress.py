import io

from phalanx.simulator.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream, times):
    with progress(2000, stream, iter([0, *times]).__next__) as report:
        for i in range(len(times)):
            report(500 * (i + 1))
    return stream.getvalue()


def test_a_short_run_shows_nothing():
    assert shown(Terminal(), [0.1, 0.9]) == shown(io.StringIO(), [1, 9]) == ""


def test_a_log_gets_a_line_every_ten_seconds():
    assert shown(io.StringIO(), [5, 11, 15, 22]).splitlines() == [
        "1,000 of 2,000 jobs ended (50%) after 11 s",
        "2,000 of 2,000 jobs ended (100%) after 22 s",
    ]


def test_a_terminals_line_is_wiped_at_the_end():
    line = "500 of 2,000 jobs ended (25%) after 2 s"
    assert shown(Terminal(), [2]) == f"\r{line}\r{' ' * len(line)}\r"
