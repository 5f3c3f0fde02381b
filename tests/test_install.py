"""./dev install and ./dev package, in a clone that is deleted before what they made is used."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cluster import ENDLESS, first_json_line
from harness import ROOT, baton, children, make_text, read_metrics, wait_until, write_job
from tiny_tokenizers import TEXTS, json_lines, train_tokenizer
from token_files import read_documents

NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
BARE = {"PATH": "/nonexistent", "HOME": "/nonexistent"}
# glibc, and the NVIDIA driver.
SYSTEM = re.compile(
    r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util|nss_\w+|cuda|nvidia.*))\.so"
)
OTHERS = ("bin/other", "lib/libstdc++.so.6", "share/zsh/site-functions/_other")


def run(*command, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{words}\n{result.stderr}"
    return result.stdout


def clone_working_tree(clone):
    """With the changes that are not committed, since that is what Bazel's cache holds."""
    run("git", "clone", "--quiet", ROOT, clone)
    changed = run("git", "diff", "-z", "--name-only", "--no-renames", "HEAD", cwd=ROOT)
    changed += run("git", "ls-files", "-z", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, changed.split("\0")):
        (clone / name).unlink(missing_ok=True)
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)


@pytest.fixture(scope="module")
def public():
    """A folder that every user can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="baton-", dir="/tmp" if AS_USER else None) as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


@pytest.fixture(scope="module")
def trees(public):
    """The folders `installed`, `unpacked` and `controller`, each with a bin/baton."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git repository to clone")
    clone, dist, prefix = public / "clone", public / "dist", public / "a prefix"
    clone_working_tree(clone)
    for name in OTHERS:
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).write_text("not Baton's")
    run("chmod", "-R", "a+rX", prefix)
    # Compressing would take longer than all the rest. The umask must not shut other users out.
    options = {"cwd": public, "env": os.environ | {"PIGZ": "-0"}, "umask": 0o077}
    try:
        run(clone / "dev", "install", prefix.name, **options)
        archives = {
            kind: Path(run(clone / "dev", "package", "--out", "dist", *flags, **options).strip())
            for kind, flags in {"unpacked": [], "controller": ["--controller"]}.items()
        }
    finally:
        run(clone / "dev", "bazel", "clean", "--expunge")
    shutil.rmtree(clone)

    found = {"installed": prefix}
    version = baton("--version").stdout.split()[-1]
    assert len(list(dist.iterdir())) == 4
    for kind, archive in archives.items():
        flavor = "controller" if kind == "controller" else "(cpu|cuda)"
        assert re.fullmatch(rf"baton-{version}-{flavor}\.tar\.gz", archive.name)
        run("sha256sum", "--check", f"{archive.name}.sha256", cwd=dist)
        unpacked = Path(tempfile.mkdtemp(dir=public))
        run("tar", "-xpf", archive, "-C", unpacked)
        (top,) = unpacked.iterdir()
        assert top.name == archive.name.removesuffix(".tar.gz")
        found[kind] = top.rename(public / f"the {kind} archive")
    shutil.rmtree(dist)
    return found


@pytest.fixture
def home(public):
    """A folder that belongs to the user who runs Baton."""
    folder = Path(tempfile.mkdtemp(dir=public))
    if AS_USER:
        os.chown(folder, NOBODY, NOBODY)
    return folder


@pytest.fixture
def user(home):
    """The options that start a process as that user, with nothing in its environment."""
    return {"cwd": home, "env": BARE, **AS_USER}


def start_cluster(spawn, user, controller, worker):
    """Starts daemons from two trees. Returns them, and a function that runs a client."""
    daemon = ("--listen", 0, "--state-dir", "state", "--json")
    head = spawn(controller / "bin/baton", "controller", *daemon, **user)
    address = ("--controller", first_json_line(head)["address"])
    daemon = (*address, "--device", "cpu", "--threads", 1, "--json")
    node = spawn(worker / "bin/baton", "worker", *daemon, **user)
    first_json_line(node)

    def client(*arguments):
        return json.loads(run(controller / "bin/baton", *arguments, *address, "--json", **user))

    return head, node, client


def readable_job(home, **changes):
    job = write_job(home, **changes)
    run("chmod", "-R", "a+rX", home)
    return job


def install_command(prefix):
    """What ./dev install does once it has built the programs."""
    script = 'root=$1; shift; . "$root/tools/environment.sh"; . "$root/tools/package.sh"'
    shell = ["bash", "-euo", "pipefail", "-c", f'{script}; install_programs "$@"', "bash"]
    programs = [shutil.which(name) for name in ("baton", "baton-engine")]
    return [*shell, ROOT, prefix, *programs]


@pytest.mark.parametrize("kind", ["installed", "unpacked"])
def test_another_user_trains_the_quickstart(trees, kind, home, user):
    share = trees[kind] / "share/baton"
    run(shutil.which("cp"), "-r", share / "examples", share / "docs", ".", **user)
    (home / "baton").symlink_to(trees[kind] / "bin/baton")

    run("./baton", "run", "examples/quickstart.yaml", "--metrics-file", "metrics", **user)

    first, *_, last = read_metrics(home / "metrics")
    assert last["step"] == 300
    assert last["lm_loss"] < 0.6 * first["lm_loss"]
    assert (home / "examples/quickstart").stat().st_uid != 0


@pytest.mark.parametrize("kind", ["installed", "unpacked"])
def test_it_brings_the_python_that_tokenizes(trees, kind, home, user):
    reference = train_tokenizer(home)
    (home / "texts.jsonl").write_text(json_lines(TEXTS))
    run("chmod", "-R", "a+rX", home)

    arguments = ("texts.jsonl", "--tokenizer", "tokenizer.json", "--out", "tokens")
    run(trees[kind] / "bin/baton", "data", "tokenize", *arguments, **user)

    _, documents = read_documents(home / "tokens")
    assert [ids[:-1] for ids in documents] == [reference.encode(text).ids for text in TEXTS]


def test_running_programs_load_only_their_own_files_and_glibc(trees, home, user, spawn):
    # Libraries of the same names, as another PyTorch or CUDA would have.
    for name in ("libstdc++.so.6", "libtorch_cpu.so", "libmkl_core.so.2"):
        (home / name).write_text("not a library")
    user["env"] = BARE | {"LD_LIBRARY_PATH": str(home)}
    head, node, client = start_cluster(spawn, user, trees["controller"], trees["unpacked"])
    client("submit", readable_job(home, training=ENDLESS))
    wait_until(lambda: client("status", "tiny")["step"] > 0, "a step", interval=0.1)

    (engine,) = children(node.pid)
    for pid, kind in {head.pid: "controller", node.pid: "unpacked", engine: "unpacked"}.items():
        maps = run(shutil.which("cat"), f"/proc/{pid}/maps", **user)
        code = {Path(path) for path in re.findall(r"(?m)^\S+ r-xp .*? (/.*)$", maps)}
        foreign = {path.name for path in code if not path.is_relative_to(trees[kind])}
        assert "libc.so.6" in foreign
        assert [name for name in foreign if not SYSTEM.match(name)] == []
    assert len([path for path in code if re.match(r"lib[gi]?omp", path.name)]) == 1


def test_libraries_that_this_machine_does_not_load_are_whole_too(trees):
    tree = trees["unpacked"]
    (folder,) = tree.glob("lib/baton/*/lib")
    listing = run(
        "ldd",
        *(path for path in folder.rglob("*.so*") if not path.is_symlink()),
        env={"PATH": os.defpath},
    )
    outside = {
        name
        for name, path in re.findall(r"(\S+) => (.*)", listing)
        if not path.startswith(str(tree))
    }
    assert "libc.so.6" in outside
    assert [name for name in outside if not SYSTEM.match(name)] == []

    # MKL names its kernels for each kind of processor, and its ways of threading.
    named = set(re.findall(rb"libmkl_\w+\.so\.\d", next(folder.glob("libmkl_core.*")).read_bytes()))
    kernels = {name.decode() for name in named if not re.search(b"thread|sequential", name)}
    assert len(kernels) > 4
    assert kernels <= set(os.listdir(folder))
    assert not list(folder.glob("libibverbs*"))


def test_no_library_looks_for_files_on_the_machine_that_built_it(trees):
    # This Python is one of the cache's environments.
    command = ["grep", "-rlF", Path(sys.prefix).parent, trees["unpacked"] / "lib"]
    found = subprocess.run(command, capture_output=True)
    assert (found.returncode, found.stdout) == (1, b"")


def test_each_tree_holds_what_the_manual_says(trees):
    for tree in trees.values():
        for shell, path in {
            "bash": "bash-completion/completions/baton",
            "zsh": "zsh/site-functions/_baton",
            "fish": "fish/vendor_completions.d/baton.fish",
        }.items():
            assert (tree / "share" / path).read_text() == baton("completion", shell).stdout
        assert (tree / "share/baton/proto/baton/v1/client.proto").is_file()
        assert "libgrpc" in (tree / "share/baton/licenses/INDEX").read_text()
    assert os.listdir(trees["controller"] / "bin") == ["baton"]
    assert not list(trees["controller"].glob("lib/baton/*/lib/*torch*"))
    assert {(trees["installed"] / name).read_text() for name in OTHERS} == {"not Baton's"}


def test_daemons_go_on_through_a_killed_install_and_a_whole_one(trees, home, user, spawn):
    prefix = trees["installed"]
    _, node, client = start_cluster(spawn, user, prefix, prefix)
    files = sorted(prefix.rglob("*"))
    program = (prefix / "bin/baton").stat().st_ino

    killed = spawn(*install_command(prefix), process_group=0)
    wait_until(lambda: list(prefix.glob("lib/baton/.*/*")), "the install to start")
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert (prefix / "bin/baton").stat().st_ino == program

    run(*install_command(prefix))
    assert (prefix / "bin/baton").stat().st_ino != program
    assert sorted(prefix.rglob("*")) == files
    client("submit", readable_job(home))
    assert client("wait", "tiny")["state"] == "succeeded"
    assert "was replaced" in node.stderr_text()


def test_another_program_named_baton_is_left_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/baton").write_text(make_text(5))
    result = subprocess.run(install_command(tmp_path), capture_output=True, text=True)
    assert result.returncode == 1
    assert "is another program" in result.stderr
    assert (tmp_path / "bin/baton").read_text() == make_text(5)
