"""The samples of the manual are one program, which must pass mypy and run."""

import asyncio
import re
import runpy
from pathlib import Path

import mypy.api
import pytest
from support import ROOT, running

import rillwork


@pytest.fixture
def samples(tmp_path: Path) -> Path:
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/python.md").read_text(), re.DOTALL
    )
    path = tmp_path / "samples.py"
    path.write_text("\n".join(blocks))
    return path


@pytest.mark.usefixtures("client")
def test_the_first_sample_is_a_whole_program(
    samples: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    runpy.run_path(str(samples), run_name="__main__")
    assert capsys.readouterr().out == "hello ada, attempt 1\n"


def test_the_samples_run(
    samples: Path, client: rillwork.Client, capsys: pytest.CaptureFixture[str]
) -> None:
    program = runpy.run_path(str(samples))
    program["main"]()
    program["produce"](client)
    assert capsys.readouterr().out.splitlines() == [
        "hello ada, attempt 1",
        "waiting",
        "waiting Resize(shop=7, photo='cat.jpg')",
    ]
    program["test_resizing"](client)
    with running(program["shop_worker"]()):
        assert asyncio.run(program["size_of"](rillwork.AsyncClient(), "a.jpg")) == 5


def test_the_installed_hints_pass_the_samples_and_catch_mistakes(samples: Path) -> None:
    right = samples.read_text()
    mistakes = [
        'rillwork.Client().enqueue(Welcome("ada"), dellay=1)',
        'rillwork.Client().enqueue(Welcome("ada"), priority="urgent")',
        'rillwork.Worker("mailers").register(Resize, welcome)',
        'rillwork.Client().handle("").result(int).upper()',
        'print(rillwork.Client().handle("").status().dead_reason == "Exhausted")',
    ]
    samples.write_text(right + "\n".join(mistakes))
    report, _, _ = mypy.api.run(["--strict", f"--cache-dir={samples.parent}", str(samples)])
    lines = {int(number) for number in re.findall(r":(\d+): error", report)}
    assert lines == {right.count("\n") + 1 + at for at in range(len(mistakes))}, report
