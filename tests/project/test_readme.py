"""The README's example works as written, however Wakeline was installed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import eventually, is_serving
from harness.ports import Port

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
INSTALL_TIMEOUT = 400


def readme_command(start):
    return shlex.split(re.search(rf"^{start}.*", README, re.MULTILINE)[0], comments=True)


@pytest.fixture
def run_example(processes, cleanup, tmp_path):
    """Runs the example's files in an empty folder, with the programs in a given folder."""
    folder = tmp_path / "example"
    folder.mkdir()
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", README, re.DOTALL):
        (folder / name).write_text(code)
    port = Port()
    cleanup.callback(port.release)

    def run(programs, *servers):
        def start(program, *arguments):
            environment = {"WAKELINE_LISTEN": port.address, "PYTHONPATH": ""}
            return processes.start(
                programs / program, *arguments, cwd=folder, env=environment, url=port.address
            )

        started = [start(*command) for command in servers]
        eventually(lambda: is_serving(port.address), "the broker")
        main = start(*readme_command("python main.py"))
        assert main.wait() == 0
        assert main.stdout == re.search(r'prints "(.*)"', README)[1] + "\n"
        started[-1].wait_for_output("count_words ended as succeeded")
        assert [server.terminate() for server in reversed(started)] == [0] * len(started)

    return run


@pytest.fixture
def repository(tmp_path):
    """A repository elsewhere that holds the working tree as it stands."""
    copy = tmp_path / "repository"
    names = git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git(copy, "init")
    git(copy, "add", ".")
    git(copy, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Copy")
    return copy


def git(folder, *arguments):
    # A hook that runs the tests exports GIT_DIR, which would aim these commands at the checkout.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    command = ["git", "-c", "safe.directory=*", *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of programs in a new environment. Only the dependencies outlast a test."""
    environment = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    return environment / "bin"


@pytest.fixture
def install(programs, processes):
    def pip(*arguments):
        process = processes.python("-m", "pip", "--python", programs / "python", *arguments)
        assert process.wait(INSTALL_TIMEOUT) == 0

    assert not (programs / "wakeline").exists()
    yield lambda source: pip("install", "--no-compile", "-c", ROOT / "constraints.txt", source)
    pip("uninstall", "--yes", "wakeline")


def production_commands(store_url):
    broker = readme_command("wakeline broker")
    broker[broker.index("--store") + 1] = store_url
    return broker, readme_command("wakeline worker")


def test_the_example_runs_with_a_separate_broker_and_worker(store_url, run_example):
    run_example(Path(sys.executable).parent, *production_commands(store_url))


@pytest.mark.timeout(600)
@pytest.mark.xdist_group("installation")
@pytest.mark.drill
def test_the_example_runs_from_a_built_wheel(
    repository, install, programs, processes, run_example, tmp_path
):
    # This builds the wheel from the source archive, so it checks both.
    build = processes.python("-m", "build", "--no-isolation", "--outdir", "dist", repository)
    assert build.wait(INSTALL_TIMEOUT) == 0
    shutil.rmtree(repository)
    (wheel,) = (tmp_path / "dist").glob("*.whl")

    install(wheel)

    run_example(programs, readme_command("wakeline dev"))
    typed = {path.parent.name for path in programs.parent.glob("lib/*/site-packages/*/py.typed")}
    assert typed >= {"wakeline", "wakeline_broker", "wakeline_stores"}


@pytest.mark.timeout(600)
@pytest.mark.xdist_group("installation")
@pytest.mark.drill
def test_the_example_runs_from_a_git_url(repository, install, programs, run_example, postgres_url):
    install(f"git+{repository.as_uri()}")
    shutil.rmtree(repository)

    run_example(programs, *production_commands(postgres_url))
