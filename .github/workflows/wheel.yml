name: Wheel

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --strip --manifest-path python/Cargo.toml --out dist
          manylinux: "2_28"
      - name: Run a query from the installed wheel
        working-directory: dist
        run: |
          python3 -m venv "$RUNNER_TEMP/fresh"
          "$RUNNER_TEMP/fresh/bin/pip" install ./*.whl pyarrow
          "$RUNNER_TEMP/fresh/bin/python" -c 'import sortie; assert sortie.connect().sql("SELECT 1").to_arrow().num_rows == 1'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
