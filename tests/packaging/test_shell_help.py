"""`--version`; and the man page and completion in real shells, compared with `--help`."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import h5py
import pytest

from tests.packaging.checks import FRAMES, SHAPE, output_of
from tests.support.data import write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.service import PATIENCE

# What is typed before the tab key, and the line that results.
COMPLETIONS = {
    "ser": "serve",
    "--vers": "--version",
    "serve --source-ty": "serve --source-type",
    "reduce --export d": "reduce --export dat",
    "serve --device=cp": "serve --device=cpu",
    "serve --no-solid": "serve --no-solid-angle",
    "serve --bins 5 --poni cal": "serve --bins 5 --poni calib.poni",
    "serve --mask my": "serve --mask my mask.edf",
    "serve --save sca": "serve --save scans",
    "serve --bins cal": "serve --bins cal",
    "reduce scan_": "reduce scan_master.h5",
    "reduce a.h5 -o scan_": "reduce a.h5 -o scan_master.h5",
    "ctl upl": "ctl upload",
    "ctl --http host:1 stat": "ctl --http host:1 status",
    "ctl upload poni cal": "ctl upload poni calib.poni",
    "completion z": "completion zsh",
}


def needs(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


@pytest.fixture(scope="module")
def flags(program):
    """Each command's long flags."""
    listing = re.split("subcommands:", output_of(program, "--help"), flags=re.IGNORECASE)[1].split("Examples:")[0]
    commands = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert {"serve", "reduce", "completion"} <= set(commands)
    pattern = re.compile(r"^ {2,10}(?:-\w, *)?(--[\w-]+)", re.MULTILINE)
    found = {command: set(pattern.findall(output_of(program, command, "--help"))) for command in commands}
    assert {"--poni", "--output", "--config", "--verbose"} <= found["reduce"]
    return found


@pytest.fixture
def folder(program, tmp_path):
    for name in ("calib.poni", "my mask.edf", "scan_master.h5"):
        (tmp_path / name).touch()
    (tmp_path / "scans").mkdir()
    (tmp_path / "functions").mkdir()
    for shell, name in (("bash", "bash"), ("zsh", "_ringstream"), ("fish", "fish")):
        (tmp_path / "functions" / name).write_text(output_of(program, "completion", shell))
    return tmp_path


def typed_into(shell, setup, folder):
    """Types each of COMPLETIONS, a tab and a return at a terminal. Returns the arguments that a command got."""
    keyboard, terminal = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "xterm"}
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}

    def enter(line):
        os.write(keyboard, f"{line}\n".encode())
        screen = b""
        # The shell reads keys raw only once it has drawn its prompt.
        while not (answer := re.search(rb"<<(.*)>>.*READY", screen, re.DOTALL)):
            assert select.select([keyboard], [], [], PATIENCE)[0], screen
            screen += os.read(keyboard, 4096)
        return answer[1].decode().rstrip("/")

    with subprocess.Popen(shell, cwd=folder, env=environment, start_new_session=True, **streams) as process:
        try:
            (folder / "setup").write_text(f'{setup}\nPS1=READY\nringstream() {{ echo "<<$*>>"; }}\nringstream\n')
            enter("source ./setup")
            return {line: enter(f"ringstream {line}\t") for line in COMPLETIONS}
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)


def test_bash_completes_at_a_terminal(folder):
    assert typed_into(["bash", "--norc", "-i"], "source functions/bash", folder) == COMPLETIONS


@pytest.mark.parametrize("setup", ["fpath+=$PWD/functions; compinit -uD", "compinit -uD; source functions/_ringstream"])
def test_zsh_completes_at_a_terminal(folder, setup):
    needs("zsh")
    assert typed_into(["zsh", "-f", "-i"], f"autoload compinit; {setup}", folder) == COMPLETIONS


def offered_by_fish(folder, lines):
    needs("fish")
    queries = "; echo %; ".join(f"complete -C {shlex.quote('ringstream ' + line)}" for line in lines)
    environment = os.environ | {"HOME": str(folder)}
    answers = output_of("fish", "--no-config", "-c", f"source functions/fish; {queries}", cwd=folder, env=environment)
    offers = [[line.split("\t")[0].rstrip("/") for line in part.splitlines()] for part in answers.split("%\n")]
    return dict(zip(lines, offers, strict=True))


def test_fish_completes(folder):
    for line, offers in offered_by_fish(folder, list(COMPLETIONS)).items():
        start = line[: line.rfind(" ") + 1]
        assert start + (offers[0] if offers else line[len(start) :]) == COMPLETIONS[line]


def test_every_flag_of_the_help_is_offered(folder, flags):
    by_fish = offered_by_fish(folder, [f"{command} --" for command in flags])
    by_zsh = dict(
        re.findall(r"^    (\w+)\) _arguments(.*?);;$", (folder / "functions/_ringstream").read_text(), re.M | re.S)
    )
    for command, expected in flags.items():
        ask = f"COMP_WORDS=(ringstream {command} --); COMP_CWORD=2; _ringstream ringstream -- {command}"
        by_bash = output_of("bash", "-c", f'source functions/bash; {ask}; echo "${{COMPREPLY[@]}}"', cwd=folder).split()
        for offered in (by_bash, by_fish[f"{command} --"], re.findall(r"'\*(--[\w-]+)", by_zsh[command])):
            assert {flag for flag in offered if not flag.startswith("--no-")} == expected


@pytest.mark.parametrize("shells", [[], ["csh"], ["bash", "zsh"]])
def test_completion_wants_one_known_shell(program, shells):
    done = subprocess.run([program, "completion", *shells], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "bash, zsh or fish" in done.stderr


def test_the_man_page_has_every_flag_and_no_warnings(program, flags, tmp_path):
    needs("man")
    (tmp_path / "ringstream.1").write_text(output_of(program, "manual"))
    command = ["man", "--warnings=w", "-l", tmp_path / "ringstream.1"]
    environment = os.environ | {"LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    assert done.stderr == ""
    sections = dict(re.findall(r"^   ringstream (\w+)\n(.*?)(?=^ {0,3}\S)", done.stdout, re.MULTILINE | re.DOTALL))
    assert set(sections) == set(flags)
    for name, expected in flags.items():
        assert set(re.findall(r"^ {5,7}(?:-\w, )?(--[\w-]+)", sections[name], re.MULTILINE)) == expected - {"--help"}
    assert "ringstream reduce scan_master.h5 --read-only" in sections["reduce"]


def test_the_version_names_the_hdf5_that_writes_the_files(program, tmp_path):
    ours, cuda, hdf5 = output_of(program, "--version").splitlines()
    assert re.fullmatch(r"ringstream \d+\.\d+\.\d+", ours)
    assert re.fullmatch(r"Built without CUDA|CUDA \d+\.\d+ for .+", cuda)
    frames = write_frames(tmp_path / "in.h5", FRAMES)
    result = run_reduce(program, tmp_path / "out.h5", frames, "--poni", write_poni(tmp_path / "a.poni", SHAPE))
    with h5py.File(result.output) as file:
        assert hdf5 == f"HDF5 {file.attrs['HDF5_Version']}"
