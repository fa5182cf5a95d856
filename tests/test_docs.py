"""The manual names only commands, flags, files and headings that exist."""

import re
import shlex

import pytest
import tiny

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


def test_the_onnx_listing_is_the_example():
    assert (tiny.ROOT / "examples/onnx_predict.py").read_text() in (tiny.ROOT / "docs/predict.md").read_text("utf-8")
