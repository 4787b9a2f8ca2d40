"""A teacher keeps what its own config says that it sees, and the data is what the student would have seen."""

import tomllib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def teach(troupe, teacher, student, status=0, steps=3000):
    env = '[env]\nfactory = "lessons:Exam"\n'
    Path("teacher.toml").write_text(f'algorithm.name = "ppo"\nstop.env_steps = {steps}\n{env}{teacher}')
    offline = 'offline = { teacher = "teacher.toml", teacher_steps = 200 }'
    Path("student.toml").write_text(f'algorithm.name = "bc"\nstop.updates = 1\n{offline}\n{env}{student}')
    return troupe("train", "student.toml", "--out", "run", status=status).stderr


def teachers_env():
    return tomllib.loads(Path("run/teacher/config.toml").read_text())["env"]


def test_a_teacher_sees_what_its_student_drops(troupe):
    teach(troupe, "", 'drop = ["answer", "hint"]')
    data = load_file("run/data.safetensors")
    assert "drop" not in teachers_env()
    assert data["obs"].shape == (200, 2)
    assert data["reward"].mean() > 0.9


def test_a_teacher_keeps_its_own_view_and_its_wrappers_stay_out_of_the_data(troupe):
    own = 'drop = ["hint", "noise"]\nframe_stack = 2\nwrappers = ["lessons:Bonus"]'
    teach(troupe, own, 'drop = ["answer"]')
    data = load_file("run/data.safetensors")
    assert (teachers_env()["drop"], teachers_env()["frame_stack"]) == (["hint", "noise"], 2)
    assert data["obs"].shape == (200, 3)
    assert np.array_equal(data["reward"].ravel(), data["obs"][:, 0] == data["action"].ravel())
    assert data["reward"].mean() > 0.9


def test_a_teacher_that_cannot_do_without_takes_the_students_drop(troupe):
    log = teach(troupe, "", 'drop = ["words"]\nargs.worded = true', steps=1)
    assert teachers_env()["drop"] == ["words"]
    assert "the teacher takes this run's env.drop" in log


def test_views_that_cannot_be_kept_in_step_are_refused_before_any_training(troupe):
    log = teach(troupe, 'drop = ["noise"]', "args.seeded = false", status=2)
    assert 'differs from this run\'s in "env.drop", and the same seed and actions gave' in log
    assert not Path("run/teacher").exists()


def test_a_student_that_has_moved_finds_its_data(troupe):
    teach(troupe, "", "", steps=1)
    Path("run").rename("moved")
    troupe("train", "--out=moved", "--resume", stop__updates=2)
    offline = tomllib.loads(Path("moved/config.toml").read_text())["offline"]
    assert offline["path"] == [str(Path("moved/data.safetensors").resolve())]


def test_repeated_actions_meet_the_same_limit_in_both(troupe):
    own = "action_repeat = 2\nframe_stack = 2\n[evaluation]\nmax_episode_steps = 2"
    teach(troupe, own, "action_repeat = 2", steps=1)
    assert load_file("run/data.safetensors")["truncated"].sum() == 100
