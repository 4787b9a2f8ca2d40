import json
import os
import re
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def points(self, kind):
        shapes = [attributes["points"].split() for tag, attributes in self.tags if tag == kind]
        return [[tuple(map(float, point.split(","))) for point in shape] for shape in shapes]


def make_run(folder, seed, returns, setting="", torn=""):
    folder.mkdir()
    (folder / "config.toml").write_text(f'seed = {seed}\nenv.id = "E"\nalgorithm.name = "a"\n{setting}')
    reports = [
        {
            "seconds": i,
            "env_steps": 50 * i,
            "episode_return": value,
            "seconds_env": 3,
            "seconds_worker_idle": 1,
        }
        for i, value in enumerate(returns)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(report) + "\r\n" for report in reports) + torn)
    return folder


def test_seeds_share_a_band_and_other_settings_do_not(troupe, tmp_path):
    nasty = "</svg><script>x</script>"
    runs = [
        make_run(tmp_path / "a", 1, [0, 40, 100]),
        make_run(tmp_path / 'b" onclick="x', 2, [0, 20], torn='{"seconds": 2, "env'),
        make_run(tmp_path / "c", 1, [None, 50, 50], f'model.custom = "{nasty}"'),
    ]
    assert troupe("report", *runs, cwd=tmp_path).stdout == "report.html\n"
    page = Page(tmp_path / "report.html")
    row = page.texts.index("a on E")
    assert page.texts[row + 1 : row + 7] == ["2", "60", "\u2013", "75", "1.5", "50"]
    assert f"a on E, model.custom = {nasty}" in page.texts
    assert not [tag for tag, given in page.tags if tag == "script" or {"onclick", "src", "href"} & set(given)]

    # By steps and by time: two lines each, and a band for the two seeds. Returns of 0 to 100 fill the height.
    assert (len(page.points("polyline")), len(page.points("polygon"))) == (4, 2)
    mean, band = page.points("polyline")[0], page.points("polygon")[0]
    floor, ceiling = mean[0][1], min(y for _, y in band)
    heights = [mean[len(mean) // 2][1], mean[-1][1], band[len(mean)][1]]
    assert [round(100 * (floor - y) / (floor - ceiling)) for y in heights] == [30, 60, 20]
    assert "75%" in page.texts


def test_a_real_run_and_what_is_not_one(troupe, trained, tmp_path):
    out = tmp_path / "new/page.html"
    troupe("report", trained("tictactoe_ppo"), "-o", out)
    assert {"ppo on TicTacToe-v0", "learner/episode_return"} <= set(Page(out).texts)
    assert not re.search(r"\bnan\b|\binf\b", out.read_text())
    assert "add --force" in troupe("report", trained("tictactoe_ppo"), "-o", out, status=2).stderr
    assert "is not a run folder" in troupe("report", tmp_path, cwd=tmp_path, status=2).stderr
    assert (
        "no report yet"
        in troupe("report", make_run(tmp_path / "empty", 1, []), cwd=tmp_path, status=2).stderr
    )
    bad = make_run(tmp_path / "bad", 1, [1], torn="[" * 100_000 + "\n")
    assert "metrics.jsonl:2: this is not a report" in troupe("report", bad, cwd=tmp_path, status=2).stderr


def test_metrics_past_the_limits_are_refused(troupe, tmp_path):
    def refusal(name, more):
        run = make_run(tmp_path / name, 1, [1], torn=more)
        return troupe("report", run, cwd=tmp_path, status=2).stderr

    def line(metrics=0):
        return json.dumps({"seconds": 1, "env_steps": 1} | {str(i): 0 for i in range(metrics)}) + "\n"

    assert "metrics.jsonl:2: this is not a report" in refusal("long", " " * 16_000_000 + line())
    assert "more metrics than the limit of 100000" in refusal("wide", line(100_000))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    sparse = line(90_000) + line() * (memory // 4 // 8 // 90_000)
    assert "a quarter of this machine's memory" in refusal("sparse", sparse)


def test_the_usual_diagnostics_and_any_named_metric_are_plotted(troupe, trained, tmp_path):
    troupe("report", trained("cartpole_ppo"), trained("cartpole_dqn"), "--metric=gradient_norm", cwd=tmp_path)
    texts = Page(tmp_path / "report.html").texts
    assert {"policy_loss", "q_loss", "kl", "entropy", "explained_variance", "gradient_norm"} <= set(texts)
    row = texts.index("algorithm.name")
    assert texts[row + 1 : row + 3] == ['"ppo"', '"dqn"']
    assert "env.id" not in texts
    refusal = troupe("report", trained("cartpole_ppo"), "--metric=entrpy", "--force", cwd=tmp_path, status=2)
    assert 'did you mean "entropy"?' in refusal.stderr


def test_a_sweep_brings_its_runs_and_its_ranking(troupe, tmp_path):
    (tmp_path / "sweep/one").mkdir(parents=True)
    make_run(tmp_path / "sweep/one/seed-1", 1, [1, 2])
    (tmp_path / "sweep/sweep.json").write_text("{}")
    entry = {"settings": {"key": "<b>"}, "return": 5, "low": 4, "high": 6, "runs": ["a", "b"]}
    (tmp_path / "sweep/ranking.json").write_text(json.dumps([entry]))
    troupe("report", "sweep", cwd=tmp_path)
    texts = Page(tmp_path / "report.html").texts
    row = texts.index('key = "<b>"')
    assert texts[row + 1 : row + 4] == ["5", "4 to 6", "2"]
    assert "a on E" in texts


def test_what_a_trial_found_does_not_set_seeds_apart(troupe, tmp_path):
    found = "model.pixel_high = [{0}]\nderived.model.pixel_high = [{0}]"
    runs = [make_run(tmp_path / str(seed), seed, [0, 1], found.format(9.5 + seed)) for seed in (1, 2)]
    troupe("report", *runs, cwd=tmp_path)
    assert "pixel_high" not in (tmp_path / "report.html").read_text()
