from pathlib import Path

import torch

# It has to be configured first.
is_configured = Path(__file__).with_name("cmake_project").joinpath("build").exists()
collect_ignore = [] if is_configured else ["cmake_project"]


def pytest_ignore_collect(collection_path, config):
    """Its import builds a CUDA extension, which needs a GPU or the stand-in."""
    has_stand_in = "stand_in" in (config.getoption("parity_device") or "")
    if collection_path.name == "kernel_bench" and not (has_stand_in or torch.version.cuda):
        return True
    return None
