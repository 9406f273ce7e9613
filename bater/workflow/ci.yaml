# Reruns what a pull request affects, posts the metrics' changes, and fails on a change for the worse.
# Set two repository variables:
#   BATER_PACKAGE  what pip installs as bater, such as git+https://HOST/ORG/bater@COMMIT
#   BATER_FETCH    a command that puts your images and weights where params.yaml names them
name: bater

on: pull_request

permissions:
  contents: read
  pull-requests: write

env:
  BASE: origin/${{ github.base_ref }}

jobs:
  gate:
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the base branch's metrics are in its history
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install bater, and fetch the inputs
        env:
          PACKAGE: ${{ vars.BATER_PACKAGE }}
          FETCH: ${{ vars.BATER_FETCH }}
        run: |
          pip install --no-cache-dir "${PACKAGE:?Set the repository variable BATER_PACKAGE}"
          bash -euo pipefail -c "$FETCH"
      - name: Rerun
        run: dvc repro
      - name: Compare
        run: dvc metrics diff "$BASE" --md | tee -a "$GITHUB_STEP_SUMMARY" > "$RUNNER_TEMP/metrics.md"
      - name: Post
        # A fork's token cannot comment.
        if: ${{ !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          if grep -q '|' "$RUNNER_TEMP/metrics.md"; then
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/metrics.md" --edit-last --create-if-none
          fi
      - name: Gate
        # Add your own bounds, such as --require 'detect.pgd.flagged_low>=0.9'.
        run: bater verdict --against "$BASE"
