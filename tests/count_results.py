"""Prints one `N passed, N failed` line for Bazel's and pytest's reports together.

Usage: count_results.py FOLDER STATUS, where FOLDER has bazel.json and pytest.xml, and STATUS is
nonzero if either runner failed.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(report):
    counts = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    return counts


def count_bazel(events):
    """Counts test cases. A target that did not build, or crashed, counts as one failure."""
    counts = Counter()
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if "targetCompleted" in event["id"] and not event.get("completed", {}).get("success"):
            counts["failed"] += 1
        if result := event.get("testResult"):
            cases = Counter()
            for output in result.get("testActionOutput", []):
                if output["name"] == "test.xml":
                    cases = count_cases(unquote(urlparse(output["uri"]).path))
            if result["status"] != "PASSED":
                cases["failed"] = max(cases["failed"], 1)
            counts += cases
    return counts


def main(folder, status):
    counts = Counter()
    for name, count in (("bazel.json", count_bazel), ("pytest.xml", count_cases)):
        if (report := Path(folder, name)).exists():
            counts += count(report)
    if status != "0":
        counts["failed"] = max(counts["failed"], 1)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
