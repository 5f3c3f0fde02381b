"""What the controller keeps of a job: logs, events and metrics, with paging and retention."""

import json
import os
import re
import signal

from cluster import TWO_RANKS
from harness import wait_until

# It would clear the screen, set the window's title and turn the rest of the line around.
HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b\u202e"


def print_as(engine, *lines):
    """Writes to a rank's standard error, as a library inside it would."""
    with open(f"/proc/{engine}/fd/2", "w") as output:
        output.write("".join(f"{line}\n" for line in lines))


def texts(entries):
    return [entry["text"] for entry in entries]


def test_logs_by_rank_attempt_tail_and_page(cluster):
    cluster.start_worker("first")
    cluster.start_worker("second")
    cluster.submit_held(parallelism=TWO_RANKS)
    follower = cluster.start_client("logs", "tiny", "--follow", "--rank", 1, "--json")

    def logs(*options):
        return cluster.json_lines("logs", "tiny", *options)

    print_as(cluster.engine(0), "zero")
    print_as(cluster.engine(1), "one", "two", "three")
    wait_until(lambda: {"zero", "three"} <= set(texts(logs())), "the first attempt's lines")
    with cluster.hold() as hold:
        os.kill(cluster.engine(1), signal.SIGKILL)
        hold.wait()
        print_as(cluster.engine(1), "again")
    cluster.finish()

    assert texts(logs("--rank", 1)) == ["one", "two", "three", "again"]
    assert texts(logs("--rank", 1, "--attempt", 1, "--tail", 2)) == ["two", "three"]
    assert [(line["attempt"], line["rank"]) for line in logs("--tail", 1)] == [(2, 1)]
    first_page = logs("--limit", 2)
    assert first_page + logs("--after", first_page[1]["number"]) == logs()
    assert cluster.client("logs", "tiny", "--tail", 1).stdout.endswith("attempt 2 rank 1  again\n")
    assert follower.wait(60) == 0
    assert [json.loads(line) for line in follower.stdout_text().splitlines()] == logs("--rank", 1)

    events = cluster.json_lines("events", "tiny")
    assert [event["number"] for event in events] == list(range(1, len(events) + 1))
    kinds = [event["kind"] for event in events if event["kind"] not in ("checkpoint", "notice")]
    assert kinds == ["submitted", "launched", "failure", "launched", "ended"]
    assert cluster.json_lines("events", "tiny", "--after", 2, "--limit", 3) == events[2:5]
    page = cluster.json_lines("metrics", "tiny", "--from-step", 9, "--limit", 4)
    assert page == cluster.metrics()[8:12]


def test_foreign_text_reaches_the_terminal_only_as_text(cluster):
    cluster.start_worker("node")
    # A job file may not hold such text, but its folder's name becomes part of every path.
    cluster.folder /= HOSTILE
    hold = cluster.submit_held(recovery={"max_restarts": 0})
    cluster.client("cordon", "node", "--reason", f"{HOSTILE}\nforged")
    print_as(hold.wait(), f"before{HOSTILE}after")
    os.kill(hold.wait(), signal.SIGKILL)
    cluster.await_state("failed")

    for command in ["status tiny", "wait tiny", "logs tiny", "events tiny", "workers node"]:
        for flags in ([], ["--json"]):
            result = cluster.client(*command.split(), *flags, status=None)
            output = result.stdout + result.stderr
            assert "[2J" in output, command
            assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|\nforged", output), command
    assert HOSTILE in cluster.status()["checkpoint"]["path"]


def test_retention_drops_the_oldest_and_delete_drops_a_job(start_cluster):
    limits = ("--keep-steps", 5, "--keep-log-lines", 3, "--keep-events", 2, "--keep-jobs", 2)
    cluster = start_cluster(*limits)
    cluster.start_worker("node")
    with cluster.submit_held() as hold:
        print_as(hold.wait(), *range(10))
    job = cluster.finish()
    assert [step["step"] for step in cluster.metrics()] == [16, 17, 18, 19, 20]
    assert "dropped the steps before 16" in cluster.client("metrics", "tiny").stderr
    assert texts(cluster.json_lines("logs", "tiny")) == ["7", "8", "9"]
    assert [event["kind"] for event in cluster.json_lines("events", "tiny")][1:] == ["ended"]

    assert "its checkpoints stay in" in cluster.client("delete", job["id"]).stdout
    for command in ("status", "logs", "events", "metrics", "delete"):
        assert "tiny" in cluster.client(command, "tiny", status=1).stderr
    assert 'job_name="tiny"' not in cluster.scrape()
    assert os.path.exists(f"{job['checkpoint']['path']}/manifest.json")

    cluster.client("cordon", "node")
    cluster.submit(name="live")
    for name in ("a", "b", "c"):
        cluster.submit(name=name)
        cluster.client("cancel", name)

    def names():
        return [job["name"] for job in cluster.json("list")["jobs"]]

    wait_until(lambda: names() == ["c", "b", "live"], "the oldest ended job to go")
