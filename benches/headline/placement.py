"""Reads from the text of an analyzed plan where its work was done, and how long it was to take."""

import re


def work_on_the_cpu(plan: str) -> set[str]:
    """Returns the plan's reasons for using the CPU, the names of its joins, aggregates, windows,
    sorts and Parquet writers that are not the GPU's, and its metrics that count a fallback."""
    patterns = [
        r"OnCpuExec: (.*), metrics=",
        r"moved_to_cpu=\[(.*?)\], ",
        r"^ *(?!Gpu)(\w*(?:Join|Agg|Window|Sort)\w*Exec)",
        r"^(DataSinkExec): .*format=parquet",
        r"(cpu_fallbacks|cpu_columns|column_chunks_on_cpu|rows_\w+_on_cpu)=[1-9]",
    ]
    # A scan has nothing to decode if it reads no column, or if statistics prune all of its rows.
    lines = [line for line in plan.splitlines() if "nothing that the GPU could decode" not in line]
    return {text for line in lines for pattern in patterns for text in re.findall(pattern, line)}


def is_wholly_on_the_gpu(plan: str) -> bool:
    return bool(re.search(r"Gpu\w+Exec", plan)) and not work_on_the_cpu(plan)


def predicted_seconds(plan: str) -> float | None:
    """The sum of what the GPU's operators predicted for themselves, once they knew their inputs."""
    exponents = {"s": 0, "ms": -3, "µs": -6, "ns": -9}
    times = re.findall(r"predicted_time=([\d.]+)(\w+)", plan)
    return round(sum(float(f"{number}e{exponents[unit]}") for number, unit in times), 5) or None


def estimated_seconds(plan: str) -> float | None:
    """The planner's estimate for the topmost operators that it placed on the GPU by their size."""
    pattern = r"(?:estimate|on_gpu_with_its_scan)=\[[^]]* rows: ([\d.]+) (m?)s on the GPU"
    found = re.search(pattern, plan)
    return float(f"{found[1]}e-3" if found[2] else found[1]) if found else None
