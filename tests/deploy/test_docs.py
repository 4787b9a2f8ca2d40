"""The manual names only what exists."""

import re


def test_links_lead_to_files_and_headings(troupe):
    pages = [troupe.root / "README.md", *(troupe.root / "docs").rglob("*.md")]
    broken = []
    for page in pages:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert len(pages) > 20 and not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_page_on_rllib_has_real_keys_and_a_config_that_trains(troupe, tmp_path):
    page = (troupe.root / "docs/rllib.md").read_text()
    reference = troupe("list", "--markdown").stdout
    keys = re.findall(r"`[a-z]+\.[\w.]+`", page)
    assert keys and [key for key in keys if f"| {key} |" not in reference] == []

    (tmp_path / "ppo.toml").write_text(re.search(r"```toml\n(.*?)```", page, flags=re.DOTALL)[1])
    troupe("train", tmp_path / "ppo.toml", "--out", tmp_path / "run", stop__env_steps=1)
    assert troupe.metrics(tmp_path / "run")[-1]["env_steps"] == 4000
