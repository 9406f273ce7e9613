name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the base branch's metrics are in its history
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/run
        env:
          # The environment takes 7 GB of the 14 that a hosted runner promises. Keep no copy of its wheels.
          PIP_NO_CACHE_DIR: "1"
      - name: Compare the metrics with the base branch
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        shell: bash
        env:
          BASE: origin/${{ github.base_ref }}
        # Committed against committed: this runner's own figures differ a little with its CPU.
        run: .venv/bin/dvc metrics diff "$BASE" HEAD --md | tee -a "$GITHUB_STEP_SUMMARY"
