name: Nightly torch
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  explore:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with:
          torch: torch
          index: nightly/cpu
      - run: torch-parity run -q -n auto --parity-json=suite.json
      - if: ${{ !cancelled() }}
        run: torch-parity explore --seconds 1200 --seed "$GITHUB_RUN_NUMBER" --json explore.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: "*.json"
