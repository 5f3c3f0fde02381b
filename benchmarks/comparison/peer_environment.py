"""The compiler, the libraries and the variables with which PyTorch is fastest on a CPU."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent

# MKL runs its AVX2 and AVX-512 kernels only if these functions say that Intel made the processor.
MKL_ON_ANY_VENDOR = """
static int yes() { return 1; }
extern "C" auto mkl_serv_get_cpu_true() { return yes; }
extern "C" auto mkl_serv_get_cpu() { return yes; }
extern "C" int mkl_serv_cpuiszen() { return 0; }
"""

# DeepSpeed, and those of its dependencies that the test environment lacks.
DEEPSPEED = [
    "deepspeed==0.20.4",
    "annotated-types==0.9.0",
    "einops==0.8.2",
    "hjson==3.1.0",
    "msgpack==1.2.4",
    "ninja==1.13.2",
    "psutil==7.2.2",
    "py-cpuinfo==9.0.0",
    "pydantic==2.14.4",
    "pydantic-core==2.50.5",
    "typing-inspection==0.4.5",
]

# Baton and PyTorch's own kernels obey the first, and so does the code that torch.compile writes.
ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@functools.cache
def _from_dev(command: str) -> Path:
    """Asks ./dev's own functions where something is."""
    script = f'root=$1; source "$root/tools/environment.sh"; {command}'
    output = subprocess.check_output(["bash", "-c", script, "-", BENCHMARKS.parent], text=True)
    return Path(output.strip())


def _cached(name: str, contents: str) -> Path:
    digest = hashlib.sha256(contents.encode()).hexdigest()[:8]
    folder = _from_dev('echo "$cache"') / "peers"
    folder.mkdir(exist_ok=True)
    return folder / f"{name}-{digest}"


def _compiler() -> Path:
    return _from_dev("environment_path build") / "bin/x86_64-conda-linux-gnu-g++"


def _mkl_on_any_vendor() -> Path:
    library = _cached("mkl", MKL_ON_ANY_VENDOR).with_suffix(".so")
    if not library.exists():
        partial = library.with_suffix(".partial")
        command = [str(_compiler()), "-shared", "-fPIC", "-nostdlib", "-xc++", "-", f"-o{partial}"]
        subprocess.run(command, input=MKL_ON_ANY_VENDOR, text=True, check=True)
        partial.rename(library)
    return library


def variables() -> dict[str, str]:
    capability = os.environ.get("ATEN_CPU_CAPABILITY", "")
    return {
        "PYTHONPATH": str(BENCHMARKS),
        "LD_PRELOAD": str(_mkl_on_any_vendor()),
        # Freed memory stays in the process, in huge pages, as Baton's does.
        "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1"
        f":glibc.malloc.trim_threshold={1 << 40}",
        "CXX": str(_compiler()),
        "TORCHINDUCTOR_CACHE_DIR": str(_cached("inductor", sys.prefix + capability)),
        # A pool of compiling processes would outlive its use, and count as the peer's memory.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }


def with_deepspeed() -> dict[str, str]:
    """Installs DeepSpeed on first use, apart from the test environment."""
    settings = {"DS_ACCELERATOR": "cpu", "DS_BUILD_OPS": "0"}
    folder = _cached("deepspeed", " ".join([sys.prefix, *DEEPSPEED]))
    if not folder.exists():
        print(f"Installing DeepSpeed into {folder}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        pip += ["--no-deps", "--no-build-isolation", f"--target={partial}", *DEEPSPEED]
        if subprocess.run(pip, env=os.environ | settings, stdout=sys.stderr).returncode != 0:
            sys.exit("pip could not install DeepSpeed; leave `expert` out of --cases to go on")
        partial.rename(folder)
    return variables() | settings | {"PYTHONPATH": f"{BENCHMARKS}:{folder}"}
