name: CUDA
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        part: [dicts, derived]
        device: [cpu, cuda]
        include:
          - { device: cpu, runner: ubuntu-latest, index: cpu }
          - { device: cuda, runner: gpu, index: cu130 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with:
          torch: torch==2.13.0
          index: ${{ matrix.index }}
      # A device that is named and missing fails the run.
      - run: >-
          torch-parity run -q -n 2 -m ${{ matrix.part }} --parity-device ${{ matrix.device }}
          --parity-json=${{ matrix.device }}-${{ matrix.part }}.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.device }}-${{ matrix.part }}
          path: ${{ matrix.device }}-${{ matrix.part }}.json

  tracker:
    needs: suite
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with:
          torch: torch==2.13.0
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          merge-multiple: true
          path: results
      - run: torch-parity tracker --devices cpu,cuda results/*.json
      - if: ${{ !cancelled() }}
        run: torch-parity report results/*.json --html report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tracker
          path: |
            parity-tracker.md
            report.html
