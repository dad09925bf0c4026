import re
import subprocess
import sys
from pathlib import Path

import hloviz_nb


def test_the_command_the_package_and_the_changelog_agree():
    version = hloviz_nb.__version__
    printed = subprocess.check_output([sys.executable, "-m", "hloviz_nb", "--version"], text=True)
    assert printed == f"hloviz {version}\n"
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert re.findall(r"(?m)^## (.*)", changelog)[0] == version
