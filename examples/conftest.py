from pathlib import Path

# It has to be configured first.
is_configured = Path(__file__).with_name("cmake_project").joinpath("build").exists()
collect_ignore = [] if is_configured else ["cmake_project"]
