"""`baton schedule`, as a user runs it."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from xml.etree import ElementTree

import pytest
from harness import baton

SVG = "{http://www.w3.org/2000/svg}"
KINDS = ["1f1b", "interleaved", "zero_bubble", "dualpipev", "dualpipev --dw-detach"]


def arguments(kind, ranks, microbatches, *more):
    sizes = ["--ranks", str(ranks), "--microbatches", str(microbatches)]
    return ["schedule", "--kind", *kind.split(), *sizes, *map(str, more)]


def schedule(*given):
    return baton(*arguments(*given)).stdout


def in_terminal(columns, **variables):
    """What the command prints on a terminal of that width."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": "", **variables}
    command = ["baton", *arguments("dualpipev", 3, 7)]
    output = b""
    with subprocess.Popen(command, stdout=terminal, env=environment) as process:
        os.close(terminal)
        try:
            while part := os.read(reader, 65536):
                output += part
        except OSError:  # Linux's way to say that the other side has closed.
            pass
        os.close(reader)
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


def test_orders_of_dualpipev_follow_its_phases():
    first = ["0F0 0F1", "0F2 3F0", "3I0 3W0 3F1", "0F3&3B1 3F2&0B0 0F4&3B2 3F3&0B1"]
    first += ["3B3 3F4&0B2", "3B4 0I3", "0W3 0I4", "0W4"]
    last = ["1F0 2F0 1F1 2F1", "1F2 2B0 2F2&1B0 1F3&2B1 2F3&1B1 1F4&2B2 2F4&1B2"]
    last += ["2B3 1B3 2I4 1I4", "2W4 1W4"]
    assert schedule("dualpipev --dw-detach", 2, 5, "--format", "orders") == (
        f"rank 0: {' '.join(first)}\nrank 1: {' '.join(last)}\n"
    )


def test_the_middle_ranks_of_dualpipev_defer_their_last_backwards():
    """DeepSeek's implementation gives these orders for 3 ranks and 7 microbatches."""
    middle = ["1F0 1F1", "1F2 4F0 1F3 4F1", "4I0 4W0 4F2"]
    middle += ["1F4&4B1 4F3&1B0 1F5&4B2 4F4&1B1 1F6&4B3 4F5&1B2"]
    middle += ["4B4 4F6&1B3", "4B5 1B4 4I6 1I5", "4W6 1I6", "1W5 1W6"]
    lines = schedule("dualpipev --dw-detach", 3, 7, "--format", "orders").splitlines()
    assert lines[1] == f"rank 1: {' '.join(middle)}"
    # With an odd number of rounds in phase 6, the deferral starts within a round.
    assert lines[2].endswith("3B4 2B4 3B5 2I5 3I6 2I6 2W5 3W6 2W6")


def test_other_kinds_use_the_same_notation():
    assert schedule("zero_bubble", 2, 2, "--format", "orders").splitlines() == [
        "rank 0: 0F0 0F1 0I0 0W0 0I1 0W1",
        "rank 1: 1F0 1I0 1F1 1I1 1W0 1W1",
    ]
    assert schedule("interleaved --chunks 3", 1, 1, "--format", "orders") == (
        "rank 0: 0F0 1F0 2F0 2B0 1B0 0B0\n"
    )


@pytest.mark.parametrize(
    ("kind", "makespan", "bubble", "peak"),
    [
        ("1f1b", 33, 9, 4),
        ("interleaved", 57, 9, 11),
        ("zero_bubble", 27, 3, 4),
        ("dualpipev", 60, 12, 9),
        ("dualpipev --dw-detach", 54, 6, 9),
    ],
)
def test_json_gives_the_bubble_and_the_peak(kind, makespan, bubble, peak):
    report = json.loads(schedule(kind, 4, 8, "--json"))
    assert (report["makespan"], report["bubble"]) == (makespan, bubble)
    assert report["peak_activations"] == peak
    assert report["bubble_fraction"] == pytest.approx(bubble / makespan)
    assert [rank["idle"] for rank in report["timeline"]] == [bubble] * 4
    assert report["timeline"][3]["tasks"][0] == {"name": "3F0", "start": 3, "end": 4}


def test_costs_take_effect():
    costs = ["--forward", 2, "--backward", 5, "--weight-gradient", 1, "--json"]
    assert json.loads(schedule("zero_bubble", 4, 8, *costs))["bubble"] == 3 * (2 + 5 - 2 * 1)
    assert json.loads(schedule("1f1b", 3, 1, "--transfer", 0.5, "--json"))["makespan"] == 11
    paired = json.loads(schedule("dualpipev", 2, 3, "--pair", 2.5, "--json"))
    assert paired["timeline"][0]["busy"] == 17.5


def test_text_draws_each_task_at_its_time():
    lines = schedule("1f1b", 2, 2).splitlines()
    assert "rank 0 |F0|F1|.....|B0   |..|B1   |" in lines
    assert "rank 1 ...|F0|B0   |F1|B1   |.....|" in lines
    assert lines[-1] == "makespan 9, bubble 3 (33.3%), peak activations 2"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [40, 73])
def test_text_wraps_without_losing_a_task(kind, width):
    text = schedule(kind, 4, 12, "--width", width)
    assert max(map(len, text.splitlines())) <= width
    for rank, order in enumerate(schedule(kind, 4, 12, "--format", "orders").splitlines()):
        row = " ".join(re.findall(rf"^rank {rank} (.*)$", text, re.MULTILINE))
        drawn = list(dict.fromkeys(re.findall(r"\d*[FBIW]\d+(?:&\d+B\d+)?", row)))
        tasks = order.split()[2:]
        assert drawn == (tasks if drawn[0][0].isdigit() else [task[1:] for task in tasks])


def test_a_terminal_gets_its_width_and_colour_unless_it_declines():
    coloured, plain = in_terminal(60), in_terminal(60, NO_COLOR="1")
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    assert plain == in_terminal(60, TERM="dumb") == schedule("dualpipev", 3, 7, "--width", 60)


def test_extreme_costs_keep_the_drawing_small():
    for costs in (["--forward", 1e-9], ["--transfer", 1e9], ["--weight-gradient", 0]):
        assert len(schedule("zero_bubble", 4, 8, *costs)) < 5000


@pytest.mark.parametrize("kind", KINDS)
def test_svg_has_a_box_for_every_task(kind):
    report = json.loads(schedule(kind, 3, 6, "--json"))
    svg = ElementTree.fromstring(schedule(kind, 3, 6, "--format", "svg"))
    titles = [title.text for title in svg.iterfind(f"{SVG}rect/{SVG}title") if ":" in title.text]
    tasks = [task for rank in report["timeline"] for task in rank["tasks"]]
    assert titles == [f"{task['name']}: {task['start']:g} to {task['end']:g}" for task in tasks]
    text = "".join(svg.itertext())
    assert f"bubble {report['bubble']:g} " in text
    assert f"peak activations {report['peak_activations']:g}" in text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("dualpipev", 4, 6), "(2 x ranks - 1); the nearest that works is --microbatches 7"),
        (("dualpipev", 1, 6), "at least 2 pipeline ranks; the nearest that works is --ranks 2"),
        (("interleaved --chunks 1", 2, 4), "the nearest that works is --chunks 2"),
        (("1f1b", 0, 4), "the nearest that works is --ranks 1"),
        (("1f1b", 2, -1), "the nearest that works is --microbatches 1"),
        (("dualpipev", 2**31 - 1, 2**31 - 1), "too large to draw"),
        (("zero-bubble", 2, 4), "did you mean `zero_bubble`?"),
        (("1f1b --dw-detach", 2, 4), "--dw-detach is only for --kind dualpipev"),
        (("dualpipev --chunks 2", 2, 4), "--chunks is only for --kind interleaved"),
        (("1f1b --pair 2", 2, 4), "--pair is only for --kind dualpipev"),
        (("1f1b --forward nan", 2, 4), "--forward must be from"),
        (("1f1b --transfer -1", 2, 4), "--transfer must be from 0"),
        (("zero_bubble --weight-gradient 3", 2, 4), "may be at most 2, not 3"),
        (("1f1b --format svg --json", 2, 4), "not both"),
        (("1f1b --format png", 2, 4), "png"),
    ],
)
def test_impossible_arguments_are_refused(given, message):
    result = baton(*arguments(*given), status=2)
    assert message in result.stderr
    assert result.stdout == ""
