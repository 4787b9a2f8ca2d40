"""The package, unpacked somewhere else, and the examples built against it."""

import json
import os
import re
import shutil
import subprocess

import pytest
from clusters import free_address
from fleet import rehearse

pytestmark = pytest.mark.unsanitized


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, folder, *arguments, target="all"):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *arguments)
    run("cmake", "--build", folder, "-j", 2, "--target", target)
    return folder


@pytest.fixture(scope="module")
def prefix(troupe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", troupe.bin.parent / "CPackConfig.cmake", "-B", folder)
    (archive,) = folder.glob("troupe-*.tar.gz")
    run("tar", "-xf", archive, "-C", folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved é")


@pytest.fixture(scope="module")
def examples(prefix):
    return build(
        prefix / "share/troupe/examples", prefix.parent / "examples", f"-DCMAKE_PREFIX_PATH={prefix}"
    )


def train(program, folder, *settings, verb="train"):
    (folder / "config.toml").write_text("\n".join(settings))
    return json.loads(run(program, verb, "config.toml", "--out", "run", cwd=folder))


def test_the_command_trains_and_nothing_points_at_the_checkout(troupe, prefix, tmp_path):
    config = prefix / "share/troupe/examples/cartpole_ppo.toml"
    for backend in ["auto", "torch"]:
        settings = [f"--set=model.backend={backend}", "--set=stop.updates=2", "--out", backend]
        assert (
            json.loads(run(prefix / "bin/troupe", "train", config, *settings, cwd=tmp_path, env={}))[
                "updates"
            ]
            == 2
        )
    assert str(troupe.root) not in run(
        "readelf", "-d", prefix / "bin/troupe", prefix / "lib/libtroupe_torch.so"
    )
    texts = [
        file.read_text() for folder in ["include", "lib/cmake"] for file in (prefix / folder).rglob("*.*")
    ]
    assert not [text for text in [*texts, run("ldd", prefix / "bin/troupe")] if str(troupe.root) in text]
    assert os.listdir(prefix / "include") == ["troupe"]


def test_the_targets_leak_no_flags_and_light_programs_stay_light(examples):
    for entry in json.loads((examples / "compile_commands.json").read_text()):
        assert not re.search(r" -(W|O|fno|include)|-DTROUPE", entry["command"]), entry["command"]
    for program in ["serve_policy", "cartpole_simulator", "libwalk.so"]:
        assert not re.search("torch|caf", run("ldd", examples / program))
    assert "libtorch_cpu" not in run("ldd", examples / "service")


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_a_loss_of_ones_own_learns_on_both_executors(examples, tmp_path, backend):
    settings = ['env.id = "Walk-v0"', 'algorithm.name = "munchausen"', f'model.backend = "{backend}"']
    result = train(
        examples / "my_troupe", tmp_path, *settings, "stop = {episode_return = -15, env_steps = 100_000}"
    )
    assert result["stopped_by"] == "episode_return"
    assert result["bonus"] < 0


def test_a_layer_of_ones_own_learns_on_the_kernels_and_its_export_needs_no_code(examples, tmp_path):
    settings = ['env.id = "CartPole-v1"', 'algorithm.name = "ppo"', 'model.custom = "swiglu"']
    stop = "stop = {episode_return = 150, env_steps = 100_000}"
    assert train(examples / "my_troupe", tmp_path, *settings, stop)["stopped_by"] == "episode_return"
    assert 'backend = "fused"' in (tmp_path / "run/config.toml").read_text()
    run(examples / "my_troupe", "export", tmp_path / "run", "-o", tmp_path / "policy.safetensors")
    command = [examples / "serve_policy", tmp_path / "policy.safetensors"]
    assert subprocess.check_output(command, input="0 0 0.1 0.5\n0 0 -0.1 -0.5", text=True).split() == [
        "1",
        "0",
    ]


def test_light_components_need_neither_torch_nor_caf(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Light CXX)\n"
        "find_package(Troupe REQUIRED COMPONENTS client env inference)\n"
        "add_executable(light light.cpp)\n"
        "target_link_libraries(light Troupe::client Troupe::env Troupe::inference)\n"
    )
    (tmp_path / "light.cpp").write_text(
        "#include <troupe/client.hpp>\n#include <troupe/env.hpp>\n#include <troupe/inference.hpp>\n"
        "int main() { return troupe::Space::discrete(3).total_choices() == 3 ? 0 : 1; }\n"
    )
    folder = build(tmp_path, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}", "-DTORCH_ROOT=/nowhere")
    run(folder / "light")
    assert not re.search("/caf/|ATen|torch/", run("ninja", "-C", folder, "-t", "deps"))


def test_the_service_learns_while_it_ticks(examples, tmp_path):
    *ticks, drone, rover = map(json.loads, run(examples / "service", tmp_path / "run").splitlines())
    assert sum(len(line["tick_microseconds"]) for line in ticks) >= 150_000 / 64
    assert drone["return"] > -4 and rover["return"] > -4


def test_a_c_program_trains_two_kinds_of_entity(examples, tmp_path):
    before, after = map(json.loads, run(examples / "train_from_c", tmp_path / "run").splitlines())
    assert before["heater"] < -30 and after["heater"] > -15
    assert before["lift"] < -30 and after["lift"] > -10


def test_a_fleet_of_services_learns_through_kills(examples, tmp_path):
    returns, _ = rehearse(examples / "service", tmp_path)
    assert returns["drone"] > -4 and returns["rover"] > -4


def test_actors_that_are_wired_by_hand_learn(examples):
    assert run(examples / "by_hand").startswith("solved")


def test_the_examples_work_when_clang_builds_them(prefix, tmp_path):
    arguments = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=clang++-14", "-DTORCH_ROOT=/nowhere"]
    built = build(prefix / "share/troupe/examples", tmp_path / "built", *arguments)
    walk = ['env.id = "Walk-v0"', "stop.updates = 1"]
    assert train(built / "my_troupe", tmp_path, *walk, 'algorithm.name = "munchausen"')["updates"] == 1
    plugin = [f'plugins = ["{built}/libwalk.so"]', *walk, 'algorithm.name = "ppo"']
    assert train(prefix / "bin/troupe", built, *plugin)["updates"] == 1


def test_the_archive_carries_all_that_it_links(prefix):
    runtimes = r"linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so"
    for binary in ["bin/troupe", "lib/libtroupe.so", "lib/libtroupe_c.so"]:
        lines = run("ldd", prefix / binary).splitlines()
        assert [line for line in lines if not re.search(runtimes, line) and str(prefix) not in line] == []


def test_a_host_with_another_fmt_and_caf_links_the_shared_library(troupe, prefix, tmp_path):
    folder = build(troupe.root / "tests/deploy/host", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run(folder / "host", tmp_path / "run").split() == ["own", "3", "7"]
    assert not re.search("/caf/|/fmt/|/boost/", run("ninja", "-C", folder, "-t", "deps"))
    assert not re.search(r"\b(caf|fmt)::", run("nm", "-DC", prefix / "lib/libtroupe.so"))
    action = troupe.act(tmp_path / "run", {"obs": [0.5]})[0]["action"]
    assert run(folder / "from_c", tmp_path / "run/policy.safetensors").splitlines() == [
        str(action),
        "probabilities sum to 1",
        "the caller has room for 1 rows, not 2",
        "cannot open",
    ]


def test_an_fmt_that_cannot_link_is_refused(prefix, tmp_path):
    (tmp_path / "fmt-config.cmake").write_text("add_library(fmt::fmt INTERFACE IMPORTED)")
    (tmp_path / "fmt-config-version.cmake").write_text(
        "set(PACKAGE_VERSION 99.0.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)"
    )
    words = [
        "-S",
        prefix / "share/troupe/examples",
        "-B",
        tmp_path / "build",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    ]
    done = subprocess.run(["cmake", *words, f"-Dfmt_DIR={tmp_path}"], capture_output=True, text=True)
    assert done.returncode != 0 and "cannot link the fmt 99.0.0" in " ".join(done.stderr.split())


def test_a_program_of_ones_own_has_the_whole_command_line(examples, tmp_path):
    nodes = [
        f'{{name = "{role}", address = "{free_address()}", roles = "{role}"}}'
        for role in ["coordinator", "learner", "worker"]
    ]
    result = train(
        examples / "my_troupe",
        tmp_path,
        'env = {id = "Walk-v0", args.goal = 5}',
        'algorithm.name = "reinforce"',
        'model.custom = "gate"',
        'callbacks = ["longest"]',
        "stop = {episode_return = -7, env_steps = 1e6}",
        f"nodes = [{', '.join(nodes)}]",
        verb="cluster",
    )
    assert result["stopped_by"] == "episode_return"
    assert 0 < result["model/openness"] < 1
    assert 0 < result["longest_episode"] <= 50
    done = subprocess.run(
        [examples / "my_troupe", "export", "run", "-o", "x.onnx"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert 'the model "gate" is C++ code' in done.stderr


def test_the_stock_command_exports_a_run_whose_environment_it_lacks(troupe, examples, tmp_path):
    settings = ['env.id = "Walk-v0"', 'algorithm.name = "ppo"', 'callbacks = ["longest"]', "stop.updates = 1"]
    train(examples / "my_troupe", tmp_path, *settings)
    troupe("export", tmp_path / "run", "-o", tmp_path / "policy.safetensors")
    served = run(examples / "serve_policy", tmp_path / "policy.safetensors", input="0.5\n")
    assert int(served) == troupe.act(tmp_path / "run", {"obs": [0.5]})[0]["action"]


def test_a_plugin_extends_the_stock_command(prefix, examples, troupe, tmp_path):
    shutil.copy(examples / "libwalk.so", tmp_path / "my walk.so")
    result = train(
        prefix / "bin/troupe",
        tmp_path,
        'plugins = ["my walk.so"]',
        'env.id = "Walk-v0"',
        'algorithm.name = "ppo"',
        "stop = {episode_return = -11, env_steps = 200_000}",
    )
    assert result["stopped_by"] == "episode_return"
    assert json.loads(run(prefix / "bin/troupe", "eval", tmp_path / "run"))["episode_return"] > -11

    (tmp_path / "my walk.so").rename(tmp_path / "moved.so")
    resuming = ["train", "config.toml", "--out", "run", "--resume", '--set=plugins=["moved.so"]']
    assert json.loads(run(prefix / "bin/troupe", *resuming, cwd=tmp_path))["updates"] == result["updates"]

    def refusal(*plugins):
        return troupe(
            "check", tmp_path / "config.toml", plugins=json.dumps(list(map(str, plugins))), status=2
        ).stderr

    assert "cannot load the plug-in /nowhere.so" in refusal("/nowhere.so")
    assert '"Walk-v0" is registered twice' in refusal(tmp_path / "moved.so", examples / "libwalk.so")


def test_fetch_content_from_git(troupe, tmp_path):
    """It builds only the client, and needs no libtorch. The other targets are resolved."""

    def left_out(folder, names):
        generated = ("build", "runs") if troupe.root.samefile(folder) else ()
        return [name for name in names if name.startswith((".", *generated))]

    origin = shutil.copytree(troupe.root, tmp_path / "origin", ignore=left_out)
    for words in [["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "All"]]:
        run("git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.com", *words)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Host CXX)\ninclude(FetchContent)\n"
        f"FetchContent_Declare(Troupe GIT_REPOSITORY file://{origin} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(Troupe)\n"
        "add_subdirectory(origin/examples)\n"
    )
    folder = build(tmp_path, tmp_path / "build", "-DTORCH_ROOT=", target="cartpole_simulator")
    own = [
        entry["command"]
        for entry in json.loads((folder / "compile_commands.json").read_text())
        if "/origin/examples/" in entry["file"]
    ]
    assert len(own) > 5
    assert not [command for command in own if re.search(r" -(W|O|fno|include)", command)]
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (folder / "CMakeCache.txt").read_text()
