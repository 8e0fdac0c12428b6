# A pull request's code runs here with a read-only token and no secrets. Never use pull_request_target.
name: pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  results:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: A submission only adds results, and does not mark itself reproduced
        if: github.event.pull_request.head.repo.fork
        run: |
          git diff --exit-code --name-status --no-renames --diff-filter=a HEAD^ HEAD -- \
            leaderboard/results ':!leaderboard/results/README.md' ':!leaderboard/results/sources/*/index.json'
          git diff --exit-code --name-status HEAD^ HEAD -- 'leaderboard/results/*.rerun'
      - uses: ./.github/actions/install-reader
      - run: factbench verify
      - run: factbench leaderboard --format markdown >> "$GITHUB_STEP_SUMMARY"

  tests:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .ci/run
