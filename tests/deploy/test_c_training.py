"""The C API for training, called from a language that is not C."""

import ctypes as c
import json
import math

import pytest

pytestmark = pytest.mark.unsanitized
CONFIG = b"""
algorithm = { name = "ppo", fragment_steps = 8 }
workers.envs = 2
report.every_env_steps = 16
env = { id = "host", observation = { kind = "box", size = 1 }, action = { kind = "discrete", n = 2 } }
"""
Log = c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_char_p)
OnReport = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)
MINUTE = c.c_double(60)


class Options(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("config_file", c.c_char_p),
        ("config_text", c.c_char_p),
        ("settings", c.POINTER(c.c_char_p)),
        ("setting_count", c.c_size_t),
        ("folder", c.c_char_p),
        ("resume", c.c_int),
        ("threads", c.c_size_t),
        ("node", c.c_char_p),
        ("log", Log),
        ("on_report", OnReport),
        ("context", c.c_void_p),
    )


class Observation(c.Structure):
    _fields_ = (
        ("data", c.POINTER(c.c_float)),
        ("bytes", c.c_size_t),
        ("mask", c.c_char_p),
        ("choices", c.c_size_t),
    )


class Action(c.Structure):
    _fields_ = (("entity", c.c_uint64), ("values", c.POINTER(c.c_float)), ("size", c.c_size_t))


class Library:
    def __init__(self, path):
        self.library = c.CDLL(path)
        for name in ["trainer_open", "driver_open", "driver_open_saved", "server_open"]:
            getattr(self, name).restype = c.POINTER(c.c_char)
        self.last_error.restype = self.trainer_result.restype = c.c_char_p
        self.trainer_metric.restype = c.c_double

    def __getattr__(self, name):
        return getattr(self.library, f"troupe_{name}")

    def open(self, **given):
        return self.trainer_open(
            c.byref(Options(**{"size": c.sizeof(Options), "config_text": CONFIG, **given}))
        )

    def observe(self, driver, value=0.0, status=0, size=4):
        seen = Observation(c.pointer(c.c_float(value)), size)
        return self.driver_observe(driver, c.c_uint64(2**63), c.byref(seen), c.c_float(1), status)

    def step(self, driver):
        actions = c.POINTER(Action)()
        assert self.observe(driver) == 0 and self.driver_act(driver, c.byref(actions)) == 1
        assert (actions[0].entity, actions[0].size) == (2**63, 1) and actions[0].values[0] in (0, 1)

    def fails(self, result, reason):
        assert result == -1 or (not isinstance(result, int) and not result)
        assert reason in self.last_error().decode()


def texts(*settings):
    return (c.c_char_p * len(settings))(*settings)


@pytest.fixture
def api(troupe):
    return Library(troupe.bin.parent / "lib/libtroupe.so")


def test_every_control_works(api, tmp_path):
    reports = []
    on_report = OnReport(lambda context, text: reports.append((context, json.loads(text))))
    run = bytes(tmp_path / "läuft")
    trainer = api.open(folder=run, on_report=on_report, context=7)
    driver = api.driver_open(trainer)
    while api.driver_updates(driver) == 0 or not reports:
        api.step(driver)
    assert reports[0][0] == 7 and api.trainer_metric(trainer, b"env_steps") >= reports[0][1]["env_steps"] > 0
    assert math.isnan(api.trainer_metric(trainer, b"no such"))

    assert api.trainer_pause(trainer, MINUTE) == 0 and (tmp_path / "läuft/paused").exists()
    assert api.trainer_change(trainer, texts(b"algorithm.gamma=0.5"), 1, MINUTE) == 0
    assert api.trainer_export(trainer, bytes(tmp_path / "policy.safetensors"), None, MINUTE) == 0
    assert api.trainer_load_weights(trainer, bytes(tmp_path / "policy.safetensors"), MINUTE) == 0
    assert api.trainer_resume(trainer) == 0 and api.trainer_checkpoint(trainer, MINUTE) == 0
    assert "gamma = 0.5" in max(tmp_path.glob("läuft/checkpoints/*/config.toml")).read_text()
    server = api.server_open(bytes(tmp_path / "policy.safetensors"))
    assert api.observation_size(server) == 1
    api.server_close(server)

    assert api.trainer_wait(trainer, c.c_double(0)) == 0
    assert api.trainer_interrupt(trainer) == 0 and api.trainer_wait(trainer, c.c_double(math.inf)) == 1
    assert json.loads(api.trainer_result(trainer))["stopped_by"] == "signal"
    assert api.trainer_close(trainer, MINUTE) == 0
    api.step(driver)
    api.driver_close(driver)

    driver = api.driver_open_saved(run, 0)
    assert api.driver_load_weights(driver, bytes(tmp_path / "policy.safetensors")) == 0
    trainer = api.open(folder=run, resume=1)
    assert api.driver_join(driver, trainer) == 0
    before = api.driver_updates(driver)
    while api.driver_updates(driver) == before:
        api.step(driver)
    assert api.driver_remove(driver, c.c_uint64(2**63)) == 0 and api.driver_flush(driver) == 0
    api.fails(api.observe(driver, status=1), "has no episode to end")
    api.driver_close(driver)
    assert api.trainer_close(trainer, MINUTE) == 0


def test_no_exception_crosses_it(api, tmp_path):
    run = bytes(tmp_path / "run")
    api.fails(api.trainer_open(None), "options is NULL")
    api.fails(api.open(folder=run, size=8), "sizeof(troupe_options)")
    api.fails(api.open(), "options.folder is NULL")
    api.fails(api.open(folder=run, config_file=b"a.toml"), "give either")
    api.fails(api.open(folder=run, config_text=b"\xff = ["), "config:1")
    api.fails(api.open(folder=run, settings=texts(b"algorithm.gama=1"), setting_count=1), "did you mean")
    api.fails(api.open(folder=run, setting_count=1), "settings is NULL")
    api.fails(api.open(folder=run, node=b"head"), "[[nodes]]")
    api.fails(api.driver_open_saved(run, 0), str(tmp_path))
    api.fails(api.trainer_resume(None), "trainer is NULL")
    api.fails(api.driver_queued(None), "driver is NULL")

    trainer = api.open(folder=run)
    api.fails(api.open(folder=run, resume=1), "another process is training")
    api.fails(api.trainer_change(trainer, texts(b"model.hidden=[3]"), 1, MINUTE), "cannot change")
    api.fails(api.trainer_checkpoint(trainer, c.c_double(math.nan)), "seconds must be")
    assert api.trainer_result(trainer) is None
    driver = api.driver_open(trainer)
    api.fails(api.observe(driver, math.nan), "entity")
    api.fails(api.observe(driver, size=8), "must have 4 bytes")
    api.fails(api.observe(driver, status=9), "TROUPE_ACTING")
    api.fails(
        api.driver_begin(driver, 1, b"tank", c.byref(Observation(c.pointer(c.c_float()), 4))), "no kind"
    )
    api.fails(api.driver_choose(driver, 5, 0), "has no episode")
    api.fails(api.driver_act(driver, None), "actions is NULL")
    api.step(driver)
    api.driver_close(driver)

    (tmp_path / "run/checkpoints").touch()
    api.fails(api.trainer_close(trainer, MINUTE), "no checkpoint was saved")
    assert api.trainer_close(None, MINUTE) == 0
