"""The README and docs/, against each other, the tree and the program's help."""

import re
import subprocess

import pytest

from tests.packaging.checks import ROOT, output_of

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each link within the project, as its file and its anchor."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def flags(program):
    """Those of each command."""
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


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {target for target, _ in links(README)} == set()


def test_the_architecture_names_every_folder():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    files = output_of("git", "ls-files", cwd=ROOT).splitlines()
    folders = {name.split("/")[0] for name in files if "/" in name and not name.startswith(".")}
    rows = re.findall(r"^\| (`[\w/]+/`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    named = re.findall(r"`(.*?)/`", " ".join(rows))
    assert {name.split("/")[0] for name in named} == folders
    assert [name for name in named if not (ROOT / name).is_dir()] == []


def test_the_command_lines_have_only_flags_that_exist(flags):
    manual = "\n".join(page.read_text() for page in PAGES)
    lines = re.findall(rf"\bringstream ({'|'.join(flags)})\b([^`|#\n]*)", manual)
    used = {(command, flag) for command, rest in lines for flag in re.findall(FLAG, rest)}
    assert ("serve", "--poni") in used
    assert {(command, flag) for command, flag in used if flag not in flags[command]} == set()


def test_every_flag_is_in_the_manual_as_a_flag_or_a_key(flags):
    manual = "\n".join(page.read_text() for page in PAGES)
    keys = {"--" + key.replace("_", "-") for key in re.findall(r"`(\w+)`", manual)}
    assert set().union(*flags.values()) - set(re.findall(FLAG, manual)) - keys == set()


def test_the_tables_of_settings_are_as_declared(program, tmp_path):
    """If this fails, run `ringstream manual --update docs/*.md`."""
    for page in PAGES:
        emptied = re.sub(r"(\n<!-- settings:.*\n)(?s:.*?)(<!-- end -->)", r"\1\2", page.read_text())
        assert not re.search(r"\| (Flag|Key) \| Meaning \| Default", emptied), (
            f"{page.name} has a table of settings without markers"
        )
        (tmp_path / page.name).write_text(emptied)
    assert "service.md" in output_of(program, "manual", "--update", *tmp_path.iterdir())
    for page in PAGES:
        assert (tmp_path / page.name).read_text() == page.read_text()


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
