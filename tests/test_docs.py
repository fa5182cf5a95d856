"""The manual names only commands, flags, files and headings that exist."""

import re
import shlex

import pytest
import tiny
import write_reference

from mmseg_svl.cli.main import _parser

PAGES = sorted(
    page for pattern in ("README.md", "mmseg_svl/*/README.md", "docs/*.md") for page in tiny.ROOT.glob(pattern)
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(tiny.ROOT)))
def test_commands_files_and_links(page):
    text = page.read_text("utf-8")
    for command in re.findall(r"^    mmseg-svl (.*)", text, re.MULTILINE):
        _parser().parse_args(shlex.split(command, comments=True))
    for path in re.findall(r"(?<![\w/])(?:configs|tools|examples|requirements)/[\w/]+\.\w+", text):
        assert (tiny.ROOT / path).exists(), path
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


@pytest.mark.parametrize(
    ("page", "example"),
    [("export", "onnx_predict"), ("extending", "own_head"), ("extending", "own_dataset"), ("extending", "own_format")],
)
def test_a_listing_is_its_example(page, example):
    assert (tiny.ROOT / f"examples/{example}.py").read_text() in (tiny.ROOT / f"docs/{page}.md").read_text("utf-8")


def test_the_reference_is_up_to_date():
    assert write_reference.PAGE.read_text("utf-8") == write_reference.reference(), "Run tools/write_reference.py"


def test_each_message_to_troubleshoot_is_one_that_the_code_gives():
    source = re.sub(r'"\n\s*f?"', "", "".join(x.read_text("utf-8") for x in (tiny.ROOT / "mmseg_svl").rglob("*.py")))
    ours = (tiny.ROOT / "docs/troubleshooting.md").read_text("utf-8").partition("## Other programs")[0]
    messages = re.findall(r'^\| "(.*?)"', ours, re.MULTILINE)
    assert len(messages) > 15 and [x for x in messages if not all(part in source for part in x.split("…"))] == []
