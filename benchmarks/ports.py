"""Times the examples once they are built, and prints a Markdown table.

    python -m benchmarks.ports

Needs the `transformers` extra. Run nothing else meanwhile.
"""

import sys

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks.speed import measure

PYTEST = [sys.executable, "-m", "pytest", "-q", "--parity-device=cpu"]


def main() -> None:
    saved = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    weights = sum(t.nbytes for name, t in saved.items() if not name.endswith(".attn.bias"))
    measure([*PYTEST, "examples/vocabulary", "examples/distilgpt2"])
    startup = measure([*PYTEST, "--collect-only", "examples/vocabulary"])
    sweep = measure([*PYTEST, "examples/vocabulary"])
    model = measure([*PYTEST, "examples/distilgpt2"], every=0.02)
    print("| Scenario | Measured |\n|---|---|")
    print(
        f"| A sweep of 26,480 points | {sweep.seconds - startup.seconds:.1f} s, after "
        f"{startup.seconds:.1f} s to start pytest and import torch |"
    )
    print(f"| distilgpt2, whole process | {model.seconds:.1f} s |")
    print(
        f"| Its peak memory, in multiples of the {weights >> 20} MB of weights "
        f"| {model.own_memory / weights:.1f} |"
    )


if __name__ == "__main__":
    main()
