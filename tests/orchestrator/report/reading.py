"""Ways to read what a report leaves behind."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import pytest

NASTY = ["<script>alert(1)</script>", "=1+1", r"$\input{x}_#%&~^", "a|b *c*", "[x]", "café"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, which .ci/run installs")
needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium, which .ci/run installs")
_MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
    const page = frame.document, all = selector => [...page.querySelectorAll(selector)];
    const [picture, next] = ["figure img", "#next"].map(own => page.querySelector(own).getBoundingClientRect());
    all("details").forEach(part => part.open = true);
    const overflows = [page.documentElement, ...all(".scroll")].filter(box => box.scrollWidth > box.clientWidth);
    const undrawn = all("img").filter(image => !image.naturalWidth);
    return {picture, next, overflows: overflows.map(box => box.innerText.slice(0, 80)), undrawn: undrawn.length};
}))</script>"""


def page(folder):
    return (folder / "report.html").read_text("utf-8")


def words(folder):
    """The page as it reads."""
    return html.unescape(re.sub(r"<[^>]*>", "", page(folder).partition("<body>")[2]))


def commands(folder):
    return [html.unescape(re.sub(r"</?code>", "", line)) for line in re.findall(r"<pre>(.*?)</pre>", page(folder))]


def table(folder, name):
    with (folder / f"tables/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_compiles(tables):
    """As the docs say to. Every table of the folder must get a page, and fit on it."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all"]
    done = subprocess.run(command, cwd=tables, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert int(re.search(r"all\.pdf \((\d+) page", done.stdout)[1]) >= len(list(tables.glob("*.tex"))) - 1
    assert "Float too large" not in done.stdout


def laid_out(views, scratch):
    """For each folder, width and height, what a browser makes of its page with every part unfolded."""
    frames = (f'<iframe width={w} height={h} srcdoc="{html.escape(page(folder))}"></iframe>' for folder, w, h in views)
    (frame := scratch / "frames.html").write_text(f"<meta charset=utf-8>{_MEASURE}{''.join(frames)}", "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    flags += "disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={scratch / 'browser'}"]
    done = subprocess.run([*command, frame.as_uri()], capture_output=True, text=True, timeout=200, check=True)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
