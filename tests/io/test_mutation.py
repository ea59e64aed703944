import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")
def test_a_damaged_file_gives_a_result_or_our_error(tmp_path):
    from tests.io.mutate import FORMATS

    command = [sys.executable, "-m", "tests.io.mutate", tmp_path, "60"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-3000:]
    lines = (line.split() for line in result.stdout.splitlines())
    refused = {words[0]: int(words[2]) for words in lines if words and words[0] in FORMATS}
    assert list(refused) == FORMATS and min(refused.values()) > 0
