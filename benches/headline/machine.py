"""What the machine is, and how much of its memory this process holds."""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import zlib
from pathlib import Path

PACKAGES = ["sortie", "duckdb", "polars", "datafusion", "pyarrow"]


def field_of(file: str, name: str) -> str:
    """Reads the line `name: value` of a file under /proc, and gives "" if there is none."""
    line = re.search(rf"^{name}\s*:\s*(.*)$", Path("/proc", file).read_text(), re.MULTILINE)
    return line[1] if line else ""


def bytes_of(file: str, name: str) -> int:
    return 1024 * int(field_of(file, name).removesuffix(" kB") or 0)


def resident_memory() -> int:
    return bytes_of("self/status", "VmRSS")


def peak_memory() -> int:
    """The most resident memory since the last reset, or 0 if the kernel does not tell."""
    return bytes_of("self/status", "VmHWM")


def reset_peak_memory() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def ask_gpu(*fields: str) -> list[str]:
    """Gives these fields of nvidia-smi for the first GPU, or nothing if there is none."""
    query = [f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits", "--id=0"]
    try:
        return subprocess.check_output(["nvidia-smi", *query], text=True).strip().split(", ")
    except (OSError, subprocess.CalledProcessError):
        return []


def describe() -> dict[str, str]:
    """Hosts of one kind differ in speed, so `host` tells them apart, as `build` does sortie's."""
    gpu, driver, serial = ask_gpu("name", "driver_version", "uuid") or ["none"] * 3
    boot = Path("/proc/sys/kernel/random/boot_id")
    identity = serial + (boot.read_text() if boot.exists() else "")
    setup = {
        "host": f"{zlib.crc32(identity.encode()):08x}",
        "gpu": gpu,
        "driver": driver,
        "cpu": field_of("cpuinfo", "model name"),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{bytes_of('meminfo', 'MemTotal') / 2**30:.0f} GiB",
    }
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            setup[package] = importlib.metadata.version(package)
    if (sortie := importlib.util.find_spec("sortie")) and sortie.origin:
        for library in Path(sortie.origin).parent.glob("*.so"):
            setup["build"] = f"{zlib.crc32(library.read_bytes()):08x}"
    return setup
