"""Runs the commands of docs/tutorial.md as they stand."""

import re
import shutil
import subprocess

from harness import shell_blocks
from hub import download


def test_the_tutorial_ends_in_a_model_that_transformers_runs(tmp_path):
    download("google-t5/t5-small", weights=True)
    blocks = shell_blocks("tutorial.md")
    outputs = []
    for block in blocks:
        command = ["bash", "-euc", block]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, f"{block}\n{result.stderr}"
        outputs.append(result.stdout)

    *_, training, trying, loading = outputs
    dense, last, halfway = map(
        float, re.findall(r"(?m)^validation split +(\S+)", training + trying)
    )
    assert last < min(dense, halfway)
    family, text = loading.splitlines()[-2:]
    assert family == "SwitchTransformersForConditionalGeneration"
    assert text == trying.splitlines()[-1]
    # pytest would keep its gigabytes.
    shutil.rmtree(tmp_path)
