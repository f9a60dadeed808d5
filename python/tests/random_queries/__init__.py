"""A seeded search for queries whose answer depends on where they run, or differs from DuckDB's."""
