"""Ships cpp/ inside the package as sources: they are compiled against the user's own torch."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["parity", "parity.*"]), "parity.cpp"],
    package_dir={"parity": "parity", "parity.cpp": "cpp"},
    include_package_data=False,
    package_data={
        "parity": ["py.typed"],
        "parity.build.codegen": ["templates/*"],
        "parity.build.compiler": ["*.cmake"],
        "parity.commands": ["templates/*"],
        "parity.cpp": [
            "core/*",
            "emulator/*",
            "plain/*",
            "replay/*",
            "src/*",
            "stand_in/*",
            "tracer/*",
            "include/parity/*.h",
            "include/parity/cuda/*.h",
        ],
        "parity.ports.record": ["templates/*"],
        "parity.report": ["page/*"],
        "parity.libtorch.repro": ["templates/*"],
        "parity.libtorch.suite": ["*.toml"],
    },
)
