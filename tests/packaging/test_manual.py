"""The README and docs/, against each other, the tree and the program."""

import re
import shutil
import subprocess
import sys

import pyFAI.detectors
import pytest

from tests.packaging.checks import ROOT, output_of

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
GENERATED = r"(\n<!-- (?:settings|generated):.*\n)(?s:.*?)(<!-- end -->)"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each link within the project, as its file and its anchor."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def tracked_files():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return output_of("git", "ls-files", cwd=ROOT).splitlines()


@pytest.fixture(scope="module")
def flags(program):
    """Those of each command, by its --help."""
    listed = re.search(r"subcommands:\n(.*?)\n\n", output_of(program, "--help"), re.DOTALL | re.IGNORECASE)[1]
    commands = re.findall(r"^  (\w+)", listed, re.MULTILINE)
    assert "serve" in commands
    return {command: set(re.findall(FLAG, output_of(program, command, "--help"))) for command in commands}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_that_the_code_names_exists():
    texts = {name: (ROOT / name).read_text(errors="ignore") for name in tracked_files()}
    named = {(name, page) for name, text in texts.items() for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert ("README.md", "docs/performance.md") in named
    assert {(name, page) for name, page in named if not (ROOT / page).exists()} == set()


def test_the_architecture_names_every_folder():
    folders = {name.split("/")[0] for name in tracked_files() if "/" in name and not name.startswith(".")}
    rows = re.findall(r"^\| (`[\w/]+/`.*?) \|", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(.*?)/`", " ".join(rows))) == folders


def test_the_command_lines_have_only_flags_that_exist(flags):
    manual = "\n".join(page.read_text() for page in PAGES)
    lines = re.findall(rf"\bringstream ({'|'.join(flags)})\b([^`|#\n]*)", manual)
    used = {(command, flag) for command, rest in lines for flag in re.findall(FLAG, rest)}
    assert ("serve", "--poni") in used
    assert {(command, flag) for command, flag in used if flag not in flags[command]} == set()


def test_every_command_is_in_the_reference_with_all_its_flags(flags):
    sections = dict(
        re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (DOCS / "reference/commands.md").read_text(), re.M | re.S)
    )
    assert set(sections) == set(flags)
    for command, section in sections.items():
        assert flags[command] - set(re.findall(FLAG, section)) == {"--help"}, command


def test_every_setting_of_a_reduction_is_in_the_reference(flags):
    """Those that stand only in a table have no flag, so the list of commands lacks them."""
    declared = "".join(path.read_text() for path in (ROOT / "products").rglob("*.[ch]pp"))
    keys = set(re.findall(r'\{\.name = "(\w+)", \.kind', declared))
    assert {"bins", "poisson_ratio"} <= keys
    reference = "".join(page.read_text() for page in (DOCS / "reference").glob("*.md") if page.name != "commands.md")
    assert {key for key in keys if not re.search(rf"`({key}|--{key.replace('_', '-')})\b", reference)} == set()


def test_the_log_says_what_the_manual_quotes():
    sources = [(ROOT / name).read_text() for name in tracked_files() if re.match(r"(?!tests/).*\.[ch]pp$", name)]
    texts = "\n".join(re.findall(r'"(.*)"', re.sub(r'"\n *"', "", "\n".join(sources))))
    tables = re.findall(r"^\| The log says \|.*\n((?:\|.*\n)+)", "\n".join(map(prose, PAGES)), re.MULTILINE)
    cells = " ".join(re.findall(r"^\| (.*?) \|", "".join(tables), re.MULTILINE))
    phrases = {part for quoted in re.findall(r"`(.*?)`", cells) for part in quoted.split(" … ")}
    assert {"the buffer is full", "turned away"} <= phrases
    assert {phrase for phrase in phrases if phrase not in texts} == set()


def test_the_models_have_pyfais_shapes():
    listed = re.findall(r"`(\w+)` (\d+) × (\d+)", (DOCS / "reference/calibration.md").read_text())
    shapes = {name: (int(rows), int(columns)) for name, rows, columns in listed}
    assert {"Eiger500k", "Lambda9M", "ImXPadS10", "Pixirad8"} <= set(shapes)
    assert shapes == {name: tuple(getattr(pyFAI.detectors, name).MAX_SHAPE) for name in shapes}


def test_the_generated_parts_are_as_declared(program, tmp_path):
    """If this fails, run scripts/manual."""
    copy = shutil.copytree(DOCS, tmp_path / "docs", ignore=shutil.ignore_patterns("images"))
    for page in copy.rglob("*.md"):
        emptied = re.sub(GENERATED, r"\1\2", page.read_text())
        assert not re.search(r"\| (Flag|Key) \| Meaning \| Default", emptied), (
            f"{page.name} has a table without markers"
        )
        page.write_text(emptied)
    assert "commands.md" in output_of(sys.executable, ROOT / "scripts/manual", "--program", program, copy)
    for page in PAGES[1:]:
        assert (copy / page.relative_to(DOCS)).read_text() == page.read_text(), f"{page.name}: run scripts/manual"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<!-- settings: binz -->\n<!-- end -->", "'binz' is neither"),
        ("<!-- settings: bins -->\nProse.\n<!-- settings: unit -->\n<!-- end -->", "lacks its <!-- end -->"),
    ],
)
def test_a_page_with_a_wrong_marker_is_left_alone(program, tmp_path, text, reason):
    page = tmp_path / "page.md"
    page.write_text(f"# Page\n\n{text}\n")
    result = subprocess.run([program, "manual", "--update", page], capture_output=True, text=True, check=False)
    assert (result.returncode, reason in result.stderr) == (2, True)
    assert page.read_text() == f"# Page\n\n{text}\n"
