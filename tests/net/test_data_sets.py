"""Data sets that other libraries wrote."""

import base64
import json
import os
import pickle
import subprocess

import gymnasium
import h5py
import lz4.frame
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from safetensors.numpy import save_file
from troupe.data.tables import read_table

pytestmark = pytest.mark.usefixtures("one_core")

OBS = np.arange(21, dtype=np.float32).reshape(7, 3) / 50
# Episodes of 3 steps (terminal), 2 (time-out) and 1 (the file ends).
TABLE = {
    "obs": OBS[:-1],
    "next_obs": OBS[1:],
    "action": np.linspace(-1.5, 1, 6, dtype=np.float32)[:, None],
    "reward": np.arange(6.0),
    "terminated": np.arange(6) == 2,
    "truncated": np.arange(6) == 4,
}
D4RL = ["observations", "next_observations", "actions", "rewards", "terminals", "timeouts"]
RLLIB = ["obs", "new_obs", "actions", "rewards", "terminateds", "truncateds"]
SUMMARY = "6 steps in 3 episodes, with a mean return of 5.0 (from 3.0 to 7.0), and actions in [-1.5, 1]"


def named(names):
    return {name: column for name, column in zip(names, TABLE.values(), strict=True) if name}


def write_hdf5(path, table):
    with h5py.File(path, "w") as file:
        file.update({**table, "infos/qpos": np.zeros(2), "metadata/algorithm": "SAC"})
    return path


def write_parquet(path, table, rows=slice(None), **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({name: column[rows].tolist() for name, column in table.items()} | more), path)
    return path


def packed(value, protocol=5):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value, protocol))).decode()


@pytest.fixture
def learn(troupe, make_config, tmp_path):
    def run(path, status=0, **settings):
        config = make_config("cql", env__id='"Pendulum-v1"', stop__updates=3, evaluation__episodes=1)
        return troupe("train", config, cwd=tmp_path, offline__path=path, status=status, **settings)

    return run


def test_every_format_gives_the_same_steps(learn, tmp_path):
    save_file(TABLE, tmp_path / "own.safetensors")
    expected = json.loads(learn("own.safetensors").stdout)["weights_hash"]

    np.savez_compressed(tmp_path / "table é.npz", **TABLE)
    write_hdf5(tmp_path / "d4rl.HDF5", named(D4RL))
    write_parquet(tmp_path / "plain.parquet", named(RLLIB))
    # As RLlib records: a folder for each write, episodes side by side, and observations compressed.
    for number, rows in enumerate([[0, 3, 1], [5, 4, 2]]):
        cells = {
            name: [packed(row, 4 + number) for row in named(RLLIB)[name][rows]] for name in ["obs", "new_obs"]
        }
        episodes = np.array(list("xxxyyz"))[rows].tolist()
        write_parquet(
            tmp_path / f"rllib/run-00000{number}/0.parquet",
            named(RLLIB),
            rows,
            eps_id=episodes,
            agent_id=[None] * 3,
            **cells,
        )
    batches = {name: [column[:4].tolist(), column[4:].tolist()] for name, column in named(RLLIB).items()}
    pq.write_table(pa.table(batches), tmp_path / "batches.parquet")
    for path in ["table é.npz", "d4rl.HDF5", "plain.parquet", "rllib", "batches.parquet"]:
        done = learn(path, **({"offline__actions": "env"} if path == "rllib" else {}))
        assert SUMMARY in done.stderr
        assert json.loads(done.stdout)["weights_hash"] == expected, path

    np.savez(tmp_path / "odd.npz", **named(["s", "s2", "a", "r", "terminated", "truncated"]))
    assert (
        'no column "obs": name its own in offline.columns.obs; it has "s", "s2"' in learn("odd.npz", 2).stderr
    )
    done = learn("odd.npz", offline__columns='{obs = "s", next_obs = "s2", action = "a", reward = "r"}')
    assert json.loads(done.stdout)["weights_hash"] == expected


def test_dropped_rows_are_named(learn, tmp_path):
    table = named([name if name != "next_observations" else None for name in D4RL])
    log = learn(write_hdf5(tmp_path / "old.h5", table)).stderr
    assert "4 steps in 3 episodes" in log
    assert "dropped 2 steps that end an episode without terminating it" in log
    assert '"next_obs": rows 4, 5' in log


def test_what_does_not_fit_is_refused_by_its_own_name(learn, tmp_path):
    def refusal(**changes):
        return learn(write_hdf5(tmp_path / "bad.h5", named(D4RL) | changes), 2).stderr

    assert 'the column "observations" has 6 rows of 2 numbers, where 6 rows of 3' in refusal(
        observations=OBS[1:, :2]
    )
    assert 'the column "rewards" has 5 rows' in refusal(rewards=np.zeros(5))
    assert 'the column "rewards" has nan in row 0' in refusal(rewards=np.full(6, np.nan))
    assert 'the column "terminals" does not hold rows of numbers' in refusal(terminals=["no"] * 6)
    assert 'row 0 of the column "actions" has -3 at index 0, outside [-2, 2]; offline.clip' in refusal(
        actions=2 * TABLE["action"]
    )
    assert "clipped 1 actions" in learn("bad.h5", offline__clip_actions="true").stderr
    for name in ["junk.h5", "junk.npz", "junk.parquet"]:
        (tmp_path / name).write_bytes(b"not at all")
        log = learn(name, 2).stderr
        assert f"cannot use the data set {tmp_path / name}: " in log
        assert "Traceback" not in log
    gap = write_parquet(tmp_path / "gap.parquet", named(RLLIB), rewards=[0, 1, None, 3, 4, 5])
    assert 'the column "rewards" has no value in row 2' in learn(gap, 2).stderr


def test_a_data_set_runs_no_code(learn, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    path = write_parquet(tmp_path / "trap.parquet", named(RLLIB), obs=[packed(Trap())] * 6)
    assert "only NumPy arrays are unpacked" in learn(path, 2).stderr
    np.savez(tmp_path / "trap.npz", **TABLE | {"obs": np.array([Trap()] * 6)})
    assert "holds Python objects" in learn("trap.npz", 2).stderr
    assert not (tmp_path / "sprung").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_small_file_that_unpacks_past_the_limit_is_refused_unread(learn, tmp_path, monkeypatch):
    with h5py.File(write_hdf5(tmp_path / "huge.h5", named([None, *D4RL[1:]])), "a") as file:
        file.create_dataset("observations", (2**45, 3), "f4", chunks=(64, 3))
    assert "a quarter of this machine's memory" in learn("huge.h5", 2).stderr

    table = {name: np.zeros((1000, *column.shape[1:]), column.dtype) for name, column in TABLE.items()}
    np.savez_compressed(tmp_path / "zeros.npz", **table)
    write_parquet(tmp_path / "zeros.parquet", table)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collect(gymnasium.make("Pendulum-v1"), "pendulum-v0", 4, lambda _: np.float32([0]))
    for name in ["zeros.npz", "zeros.parquet", "pendulum-v0"]:
        task = {"path": tmp_path / name, "columns": {}, "masked": False, "observation": {"kind": "box"}}
        read_table(task | {"most_bytes": 100_000})
        with pytest.raises(ValueError, match="larger than the limit"):
            read_table(task | {"most_bytes": 20_000})


def collect(env, name, episodes, choose, data_format="hdf5"):
    collector = minari.DataCollector(env, data_format=data_format)
    collector.action_space.seed(1)
    for episode in range(episodes):
        observation, over = collector.reset(seed=episode)[0], False
        while not over:
            observation, _, terminated, truncated, _ = collector.step(
                choose(observation) if episode % 2 else collector.action_space.sample()
            )
            over = terminated or truncated
    collector.create_dataset(name)


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore")
def test_cql_learns_pendulum_from_minari(troupe, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    command = troupe.command("act", trained("pendulum_sac"))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as teacher:

        def choose(observation):
            print(json.dumps({"obs": observation.tolist()}), file=teacher.stdin, flush=True)
            return np.float32(json.loads(teacher.stdout.readline())["action"])

        collect(gymnasium.make("Pendulum-v1"), "pendulum/mixed-v0", 120, choose)
    settings = {"offline__path": tmp_path / "pendulum/mixed-v0", "env__id": "gymnasium:Pendulum-v1"}
    scores = (
        troupe.train("pendulum_cql", tmp_path / str(seed), seed=seed, **settings)["evaluation_return"]
        for seed in range(1, 4)
    )
    best = next((score for score in scores if score > -300), None)
    print(f"CQL scores {best}")
    assert best


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_with_nested_observations_and_a_mask(troupe, make_config, tmp_path, monkeypatch, data_format):
    from odd_envs import Bandit

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.wrappers.TransformObservation(
        Bandit("observation"),
        lambda seen: (
            seen | {"place": np.float32(seen["place"]), "goal": (seen["goal"][0], np.int8(seen["goal"][1]))}
        ),
        None,
    )
    collector = minari.DataCollector(env, data_format=data_format)
    for episode in range(30):
        collector.step(collector.reset(seed=episode)[0]["goal"][0])
    collector.create_dataset("bandit-v0")
    config = make_config(
        "bc", env__factory='"odd_envs:Bandit"', offline__path='"bandit-v0"', stop__updates=300
    )
    assert json.loads(troupe("train", config, cwd=tmp_path).stdout)["evaluation_return"] == 1


@pytest.mark.filterwarnings("ignore")
def test_minari_with_its_mask_in_the_infos(troupe, make_config, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    name = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
    collector = minari.DataCollector(gymnasium.make(name), record_infos=True)
    info = collector.reset(seed=1)[1]
    for _ in range(5):
        info = collector.step(int(np.argmax(info["action_mask"])))[4]
    collector.create_dataset("taxi-v0")
    config = make_config("bc", env__id=f'"gymnasium:{name}"', offline__path='"taxi-v0"')
    assert "5 steps in 1 episodes" in troupe("check", config).stderr


def test_parts_tensors_and_times_keep_their_meaning(tmp_path):
    images = np.arange(4 * 12, dtype=np.uint8).reshape(4, 2, 2, 3)
    columns = {
        "obs": pa.FixedShapeTensorArray.from_numpy_ndarray(images),
        "action": [{"steer": 1.0, "gas": 2.0}] * 4,
        "reward": [0] * 4,
        "terminated": [False] * 4,
        "episode": [7] * 4,
    }

    def read(times):
        pq.write_table(pa.table(columns | {"t": times}), tmp_path / "table.parquet")
        space = {"kind": "image", "shape": [3, 2, 2]}
        return read_table(
            {"path": tmp_path / "table.parquet", "columns": {}, "masked": False, "observation": space}
        )[0]

    table = read([0, 1, 5, 6])
    assert np.array_equal(table["obs"], images.transpose(0, 3, 1, 2).reshape(4, 12))
    assert table["action"][0].tolist() == [2, 1]
    assert table["truncated"].ravel().tolist() == [False, True, False, True]
    with pytest.raises(ValueError, match="row 2 repeats an episode and a time"):
        read([0, 1, 0, 1])


def box(size, **more):
    return {"kind": "box", "size": size, "low": -1, "high": 1, **more}


def nest(kind="dict", /, **parts):
    return {"kind": kind, "parts": [{"name": name.lstrip("_"), **part} for name, part in parts.items()]}


def table_of(path, **task):
    usual = {"path": path, "columns": {}, "masked": False, "observation": {"kind": "box"}}
    return read_table(usual | task)[0]


def two_steps(columns, **task):
    """Each column is given as its one row."""
    usual = {name: [0] for name in ["obs", "action", "reward", "terminated"]}
    usual = {name: row for name, row in usual.items() if not any(own.startswith(name) for own in columns)}
    np.savez("steps.npz", **{name: [row, row] for name, row in (usual | columns).items()})
    return {role: column[1].tolist() for role, column in table_of("steps.npz", **task).items()}


def test_the_parts_of_an_action_match_by_name():
    action = nest(steer=box(1), pedals=nest("tuple", _0=nest(gas=box(2), brake=box(1)), _1=box(1)))
    parts = {"pedals/1": 5, "pedals/0/brake": 4, "pedals/0/gas": [2, 3], "steer": 1}
    columns = {f"action/{name}": row for name, row in parts.items()}
    assert two_steps(columns, action=action)["action"] == [1, 2, 3, 4, 5]
    # The widths still add up.
    swapped = columns | {"action/pedals/0/brake": [2, 3], "action/pedals/0/gas": 4}
    with pytest.raises(ValueError, match='"action/pedals/0/gas" has 1 numbers in a row, and needs 2'):
        two_steps(swapped, action=action)
    with pytest.raises(ValueError, match='"action" has no part "wheel"; it has "pedals", "steer"'):
        two_steps(columns, action=nest(wheel=box(1)))


def test_masks_follow_the_parts_of_the_action():
    gear, lights = {"kind": "discrete", "n": 3}, {"kind": "multi_binary", "n": 3}
    doors = {"kind": "multi_discrete", "n": [2, 3]}
    task = {"masked": True, "action": nest(lights=lights, push=box(1), horn=gear, gear=gear, doors=doors)}
    masks = {
        "mask/doors/0": [0, 1],
        "mask/doors/1": [1, 1, 0],
        "mask/gear": [1, 0, 0],
        "mask/lights": [0, 1, 2],
    }
    assert two_steps(masks, **task)["mask"] == [*[1, 0, 0, 1, 1, 1], *[1, 1, 1], *[1, 0, 0], *[0, 1, 1, 1, 0]]
    for given in [2, 0, 1], [1, 1, 1, 0, 0, 1]:
        assert two_steps({"mask": given}, masked=True, action=lights)["mask"] == [1, 1, 1, 0, 0, 1]
    for change, message in [
        ({"mask/gears": [1]}, 'has a part "gears", and the action does not'),
        ({"mask/gear": [1, 0]}, '"mask/gear" has 2 flags in a row, and needs 3'),
        ({"mask/lights": [0, 3, 2]}, "has 3 in row 0, and takes 0, 1 or 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            two_steps(masks | change, **task)


def test_only_images_are_transposed_and_stacks_go_frame_by_frame():
    picture, camera = np.arange(12).reshape(2, 2, 3), box(12, shape=[2, 2, 3], dtype="uint8")
    assert two_steps({"obs": picture}, observation=camera)["obs"] == list(range(12))
    assert two_steps({"obs/eye": picture}, observation=nest(eye=camera))["obs"] == list(range(12))
    frame = nest(speed=box(1), place=box(2))
    stack = nest("tuple", _0=frame, _1=frame) | {"stacked": True}
    columns = {"obs/place": [[2, 3], [5, 6]], "obs/speed": [[1], [4]]}
    assert two_steps(columns, observation=stack)["obs"] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match="does not hold a stack of 2 frames"):
        two_steps(columns | {"obs/speed": [1]}, observation=stack)


def test_no_time_outs_are_made_up():
    assert "truncated" not in two_steps({})
    assert two_steps({"episode": 3})["truncated"] == [True]


class Rover(gymnasium.Env):
    """Counts its steps in everything that it shows."""

    observation_space = spaces.Dict(
        [("step", spaces.Discrete(9)), ("eye", spaces.Box(0, 255, (32, 32, 3), np.uint8))]
    )
    action_space = spaces.Dict([("steer", spaces.Box(-1, 1)), ("gear", spaces.Discrete(3))])

    def shown(self):
        return {"step": self.steps, "eye": np.full((32, 32, 3), [50 * self.steps, 100, 200], np.uint8)}

    def info(self):
        return {"action_mask": {"gear": np.int8([self.steps % 2, 0, 1])}}

    def reset(self, **_):
        self.steps = 0
        return self.shown(), self.info()

    def step(self, _):
        self.steps += 1
        return self.shown(), 1.0, self.steps == 3, False, self.info()


ROVER = {
    "observation": nest(step={"kind": "discrete", "n": 9}, eye=box(3072, shape=[32, 32, 3], dtype="uint8")),
    "action": nest(steer=box(1), gear={"kind": "discrete", "n": 3}),
}


@pytest.fixture
def drive(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))

    def record(name, data_format="hdf5", steer=0.5, env=None):
        collector = minari.DataCollector(env or Rover(), data_format=data_format, record_infos=True)
        collector.reset(seed=0)
        for _ in range(3):
            collector.step({"steer": np.float32([steer]), "gear": 2})
        collector.create_dataset(name)
        return collector

    return record


@pytest.mark.filterwarnings("ignore")
def test_a_folder_of_minari_data_sets(drive):
    formats = {"hdf5": 0.25, "arrow": 0.5, "parquet": 0.75}
    # A collector that is still open has a folder of its own there.
    collectors = [drive(f"rover/r{steer * 100:.0f}-v0", name, steer) for name, steer in formats.items()]
    table = table_of("sets", masked=True, **ROVER)
    assert table["action"].tolist() == [[steer, 2] for steer in formats.values() for _ in range(3)]
    assert table["obs"][:, 0].tolist() == [0, 1, 2] * 3
    assert table["truncated"].ravel().tolist() == [False, False, True] * 3
    assert table["next_mask"].tolist() == [[1, 0, 1], [0, 0, 1], [1, 0, 1]] * 3
    # JPEG is lossy.
    assert np.abs(table["next_obs"][1, 1:].reshape(-1, 3) - [100, 100, 200]).max() < 4

    eye = gymnasium.wrappers.TransformObservation(
        Rover(), lambda seen: seen["eye"], Rover.observation_space["eye"]
    )
    drive("eye-v0", "arrow", env=eye)
    images = table_of("sets/eye-v0", observation={"kind": "image", "shape": [3, 32, 32]})["obs"]
    assert np.abs(images[1].reshape(3, -1).T - [50, 100, 200]).max() < 4
    with pytest.raises(ValueError, match=r"eye-v0/data and .*r25-v0/data have different spaces"):
        table_of("sets", **ROVER)
    del collectors


@pytest.mark.filterwarnings("ignore")
def test_minari_makes_no_environment_and_reads_nothing_past_the_limit(drive, tmp_path):
    drive("rover-v0")
    path = tmp_path / "sets/rover-v0/data/metadata.json"
    metadata = json.loads(path.read_text())
    spec = gymnasium.envs.registration.EnvSpec("Trap-v0", "os:mkdir", kwargs={"path": "sprung"})
    without_spaces = {key: value for key, value in metadata.items() if not key.endswith("_space")}
    path.write_text(json.dumps(without_spaces | {"env_spec": spec.to_json()}))
    with pytest.raises(ValueError, match='has no "observation_space"'):
        table_of("sets", **ROVER)
    assert not (tmp_path / "sprung").exists()

    path.write_text(json.dumps(metadata | {"total_steps": 4}))
    with pytest.raises(ValueError, match=r"Minari reads 3 steps from .* metadata says 4"):
        table_of("sets", **ROVER)
    with h5py.File(path.with_name("main_data.hdf5"), "a") as file:
        file.create_dataset("episode_0/infos/huge", (4, 2**45), "f4", chunks=(1, 64))
    with pytest.raises(ValueError, match="larger than the limit"):
        table_of("sets", most_bytes=1e6, **ROVER)
