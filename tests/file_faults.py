"""Makes the file operations of real processes block, crawl, fail or kill, through LD_PRELOAD.

    faults = FileFaults(tmp_path)
    run = spawn("baton", "run", job, env=faults.environment())
    with faults.fail("write", "*/model-00001.safetensors") as full_disk:
        full_disk.wait()

A fault is in force, also in processes that are already running, from when it is made until it is
lifted. Its pattern is a glob over the whole path, in which * matches slashes too. Every kind takes:

    after=N      let the first N matches pass, counted over all processes
    times=N      then apply only to this many
    program=GLOB only in programs of this name, such as "baton-engine"
"""

import errno
import itertools
import os
import shutil
from pathlib import Path

from harness import ROOT, wait_until

# "read" and "write" include pread and pwrite, "sync" is fsync and fdatasync, and "unlink" includes
# remove. "rename" matches the old name.
OPERATIONS = ("open", "mkdir", "read", "write", "sync", "rename", "unlink")

LIBRARY = ROOT / "bazel-bin/tests/libfile_faults.so"


class Fault:
    def __init__(self, lift, hits_file, after, description):
        self.lift = lift
        self._hits_file, self._after, self._description = hits_file, after, description

    def hits(self):
        """The process id of each match so far, without those that `after` let pass."""
        text = self._hits_file.read_text() if self._hits_file.exists() else ""
        return [int(line) for line in text.split()][self._after :]

    def wait(self, count=1):
        """Waits until it has struck `count` times, and returns the first process that it struck."""
        wait_until(lambda: len(self.hits()) >= count, self._description)
        return self.hits()[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lift()


class FileFaults:
    def __init__(self, folder):
        self._folder = Path(folder) / "file-faults"
        self._folder.mkdir(parents=True)
        # LD_PRELOAD cannot name a path with spaces, which the clone's may have.
        self._library = shutil.copy(LIBRARY, self._folder)
        self._rules = {}
        self._ids = itertools.count()

    def environment(self):
        """For the processes that faults should reach. Their children inherit it."""
        rules = self._folder / "rules"
        return os.environ | {"LD_PRELOAD": str(self._library), "FILE_FAULT_RULES": str(rules)}

    def block(self, operation, pattern, **options):
        """The operation waits until the fault is lifted, and then goes ahead."""
        return self._add(operation, pattern, "block", **options)

    def slow(self, operation, pattern, seconds, **options):
        return self._add(operation, pattern, "slow", round(seconds * 1e6), **options)

    def fail(self, operation, pattern, **options):
        """The disk is full."""
        return self._add(operation, pattern, "fail", errno.ENOSPC, **options)

    def kill(self, operation, pattern, times=1, **options):
        """SIGKILL before the operation, or halfway through a write. Only once, by default."""
        return self._add(operation, pattern, "kill", times=times, **options)

    def count(self, operation, pattern, **options):
        """Only records the matches."""
        return self._add(operation, pattern, "count", **options)

    def _add(self, operation, pattern, action, value=0, after=0, times=2**30, program="*"):
        assert operation in OPERATIONS
        rule = next(self._ids)
        fields = (rule, operation, action, value, after + 1, after + times, program, pattern)
        self._rules[rule] = " ".join(map(str, fields)) + "\n"
        self._publish()

        def lift():
            self._rules.pop(rule, None)
            self._publish()

        return Fault(lift, self._folder / f"rules.{rule}", after, f"{operation} of {pattern}")

    def _publish(self):
        draft = self._folder / "draft"
        draft.write_text("".join(self._rules.values()))
        draft.replace(self._folder / "rules")
