name: CPU
on: [push, pull_request]
permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with:
          test-tools: "true"
      - run: make test test-long lint
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  suite:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.11.0", "2.12.1", "2.13.0", "2.14.1", "2.15.0", "2.16.0"]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with:
          torch: torch==${{ matrix.torch }}
      - run: torch-parity run -q -n auto --parity-device cpu --parity-json=cpu.json
      - if: matrix.torch == '2.13.0'
        run: torch-parity tracker --check --merge cpu.json
      - if: ${{ !cancelled() }}
        run: torch-parity run -q -n auto --parity-device stand_in --parity-json=stand_in.json
      - if: ${{ !cancelled() }}
        run: torch-parity report cpu.json stand_in.json --html report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: cpu-${{ matrix.torch }}
          path: |
            cpu.json
            stand_in.json
            report.html
