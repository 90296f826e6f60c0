"""Runs the commands of one part of gpu.py within its time, and keeps their outcomes in the report."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

# The most lines of a failed command's output that are kept from each of its ends.
KEPT_LINES = 30


class Report:
    """A Markdown file with a section for each part. Those that are not run again stay as they are."""

    def __init__(self, path, names):
        self.path = path
        self.sections = {name: f"## {name}: not run\n" for name in names}
        earlier = path.read_text() if path.exists() else ""
        for section in re.split(r"^(?=## )", earlier, flags=re.MULTILINE):
            if (heading := re.match(r"## (\w+):", section)) and heading[1] in names:
                self.sections[heading[1]] = section.rstrip() + "\n"

    def put(self, name, verdict, lines):
        self.sections[name] = "\n".join([f"## {name}: {verdict}", "", *lines]) + "\n"
        self.path.write_text("\n".join(["# shapegrad on a GPU\n", *self.sections.values()]))


def excerpt(output):
    """The two ends of `output`, indented as code."""
    lines = output.strip().splitlines()
    if len(lines) > 2 * KEPT_LINES:
        lines[KEPT_LINES:-KEPT_LINES] = [f"[{len(lines) - 2 * KEPT_LINES} more lines]"]
    return [f"      {line[:300]}" for line in lines]


def kill(process):
    """Ends `process` and all that it has started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Part:
    """The report is written after each outcome, so a part that is cut short leaves what it found."""

    def __init__(self, name, report, seconds):
        self.name, self.report, self.seconds = name, report, seconds
        self.start = time.monotonic()
        self.lines, self.failures = [], 0
        self.lock, self.interrupted = threading.Lock(), threading.Event()
        report.put(name, "UNFINISHED", [])

    def note(self, text, passed=True, output=""):
        lines = [f"- {'' if passed else 'FAILED '}{text}"]
        lines += ["", *excerpt(output), ""] if output else []
        with self.lock:
            print(*lines, sep="\n", flush=True)
            self.failures += not passed
            self.lines += lines
            self.report.put(self.name, "UNFINISHED", self.lines)

    def run(self, label, command, read, share=1.0, variables=None):
        """What `read` finds in the output of `command`, or None after a failure has been noted.

        The command may take `share` of the part's time, so that one which hangs leaves some.
        """
        deadline = min(self.start + self.seconds, time.monotonic() + share * self.seconds)
        if time.monotonic() >= deadline:
            return self.note(f"{label}: not run, since the part's time is up", False)
        command = [str(word) for word in command]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                fault = self.wait_for(command, log, deadline, os.environ | (variables or {}))
            except OSError as error:
                fault = f"could not start ({error})"
            log.seek(0)
            output = log.read()
        found = None if fault else read(output)
        if found is None:
            output = f"$ {shlex.join(command)}\n{output}"
            self.note(f"{label}: {fault or 'printed no result'}", False, output)
        return found

    def wait_for(self, command, log, deadline, environment):
        """What went wrong with `command`, if anything."""
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=environment, start_new_session=True
        )
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    return "ran out of time"
                if self.interrupted.wait(0.05):
                    return "was interrupted"
        finally:
            kill(process)
        if process.returncode < 0:
            return f"was ended by signal {-process.returncode}"
        return f"exited with {process.returncode}" if process.returncode else None

    def each(self, work, items, jobs):
        """Calls `work` on `items`, `jobs` at a time."""
        with ThreadPoolExecutor(jobs) as pool:
            try:
                list(pool.map(work, items))
            except BaseException:
                self.interrupted.set()
                raise

    def finish(self):
        """Gives the section its verdict, and returns whether all passed."""
        verdict = f"{self.failures} FAILED" if self.failures else "passed"
        seconds = time.monotonic() - self.start
        self.report.put(self.name, f"{verdict} in {seconds:.0f} s", self.lines)
        return not self.failures
