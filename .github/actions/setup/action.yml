name: Set up torch-parity
description: Installs one torch and torch-parity, and keeps the build cache between runs.
inputs:
  torch:
    description: What pip is to install, such as torch==2.13.0. If empty, neither is installed.
    default: ""
  test-tools:
    description: Whether to install the tools that tests/ runs
    default: "false"
  index:
    description: The build of torch, such as cpu, cu130 or nightly/cpu
    default: cpu
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - if: inputs.test-tools == 'true'
      shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install --yes --no-install-recommends \
          binutils-gold ccache lld mold locales language-pack-fr
        pip install --no-deps --target "$RUNNER_TEMP/xdist" pytest-xdist==3.5.0
        echo "OLDEST_XDIST=$RUNNER_TEMP/xdist" >> "$GITHUB_ENV"
    - id: install
      if: inputs.torch != ''
      shell: bash
      env:
        TORCH: ${{ inputs.torch }}
        INDEX: ${{ inputs.index }}
      run: |
        pip install --pre "$TORCH" --index-url "https://download.pytorch.org/whl/$INDEX"
        pip install --editable . pytest-xdist
        echo "version=$(python -c 'import torch; print(torch.__version__)')" >> "$GITHUB_OUTPUT"
    # The cache judges its contents itself, so any earlier one for this torch will do.
    - uses: actions/cache@v4
      if: inputs.torch != ''
      with:
        path: ~/.cache/torch-parity
        key: parity-${{ steps.install.outputs.version }}-${{ github.job }}-${{ github.run_id }}-${{ strategy.job-index }}
        restore-keys: parity-${{ steps.install.outputs.version }}-
