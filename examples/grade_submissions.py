"""Grades submissions in parallel, each in its own sandbox without network access.

cellrun gateway --max-output-mb 1 -- python examples/grade_submissions.py [HOW_MANY [SECONDS_EACH]]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from e2b import TimeoutException
from e2b_code_interpreter import Sandbox

CORRECT = "def total(numbers): return sum(numbers)"
MISBEHAVING = [
    "def total(numbers):\n    while True: pass",
    "def total(numbers): return [b'x' * 10**8 for _ in range(10**4)]",
    f"import shutil; shutil.rmtree('/home/user')\n{CORRECT}",
    "import socket; socket.create_connection(('203.0.113.1', 80))",
    "def total(numbers): return len(numbers)",
    "while True: print('again')",
]
CHECK = "total([int(line) for line in open('/home/user/numbers.txt')])"


def grade(submission: str, seconds: int) -> str:
    with Sandbox.create(allow_internet_access=False, timeout=seconds + 60) as sandbox:
        sandbox.files.write("numbers.txt", "20\n22\n")
        try:
            execution = sandbox.run_code(f"{submission}\n{CHECK}", timeout=seconds)
        except TimeoutException:
            return "took too long"
    if execution.error is None:
        return "passed" if execution.text == "42" else "wrong"
    # Past the memory limit, a cgroup kills the kernel. Without a cgroup, Python raises MemoryError.
    is_out_of_memory = execution.error.name in ("OutOfMemory", "MemoryError")
    return "ran out of memory" if is_out_of_memory else execution.error.name


count = int(sys.argv[1]) if len(sys.argv) > 1 else 50
seconds = int(sys.argv[2]) if len(sys.argv) > 2 else 30
submissions = (MISBEHAVING + [CORRECT] * count)[:count]
with ThreadPoolExecutor(16) as pool:
    grades = list(pool.map(grade, submissions, [seconds] * count))

for number, outcome in enumerate(grades):
    if outcome != "passed":
        print(f"student-{number:02}: {outcome}")
print(f"{grades.count('passed')} of {count} passed")
