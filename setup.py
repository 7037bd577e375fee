"""Ships cpp/ inside the package as sources: they are compiled against the user's own torch."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["parity", "parity.*"]), "parity.cpp"],
    package_dir={"parity": "parity", "parity.cpp": "cpp"},
    include_package_data=False,
    package_data={
        "parity": ["py.typed"],
        "parity.codegen": ["templates/*"],
        "parity.compiler": ["*.cmake"],
        "parity.cpp": [
            "core/*",
            "plain/*",
            "replay/*",
            "src/*",
            "stand_in/*",
            "include/parity/*.h",
        ],
        "parity.record": ["templates/*"],
        "parity.report": ["page/*"],
        "parity.repro": ["templates/*"],
        "parity.suite": ["*.toml"],
    },
)
