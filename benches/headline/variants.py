"""The labels under which engines are timed: a name, and perhaps options for sortie after a colon.

An example is `sortie:gpu.placement=always,gpu.memory_limit=1G`.
"""

from dataclasses import dataclass, field, replace

# sortie's ratios are to the fastest of these.
PEERS = ["duckdb", "polars", "datafusion"]

# A result of sortie's is right if it agrees with that of one of these.
REFERENCES = ["duckdb", "datafusion"]


@dataclass(frozen=True)
class Variant:
    title: str
    library: str
    options: dict[str, str] = field(default_factory=dict)
    loads_tables: bool = False
    writes_folder: bool = False
    is_cold: bool = False
    """Each run is the first of a fresh process, and includes connecting and naming the tables."""

    @property
    def is_ours(self) -> bool:
        return self.library in ("sortie", "accelerated")

    @property
    def uses_gpu(self) -> bool:
        return self.is_ours and self.options.get("gpu.placement") != "never"


VARIANTS = {
    "duckdb": Variant("DuckDB", "duckdb"),
    "polars": Variant("Polars", "polars"),
    "datafusion": Variant("DataFusion", "datafusion"),
    "sortie": Variant("sortie", "sortie"),
    "accelerated": Variant("`accelerate`", "accelerated"),
    "sortie-folder": Variant("sortie, to a folder", "sortie", writes_folder=True),
    "sortie-cached": Variant("sortie, cached", "sortie", {"gpu.cache_limit": "40G"}),
    "duckdb-loaded": Variant("DuckDB, loaded", "duckdb", loads_tables=True),
    "sortie-cold": Variant("sortie, cold", "sortie", is_cold=True),
    "datafusion-cold": Variant("DataFusion, cold", "datafusion", is_cold=True),
}


def variant_of(label: str) -> Variant:
    name, _, settings = label.partition(":")
    if name not in VARIANTS:
        raise ValueError(f"{name} is no engine. The engines are {', '.join(VARIANTS)}.")
    variant = VARIANTS[name]
    if not settings:
        return variant
    pairs = [setting.split("=", 1) for setting in settings.split(",")]
    if not variant.is_ours or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{label}: only sortie takes options, and each is OPTION=VALUE.")
    title = f"{variant.title}, `{settings}`"
    return replace(variant, title=title, options=variant.options | dict(pairs))
