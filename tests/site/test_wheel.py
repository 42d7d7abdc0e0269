import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
WHERE_ASSETS_ARE = """
from scheduler_site import settings
print(*settings.TEMPLATES[0]["DIRS"], *settings.STATICFILES_DIRS, sep="\\n")
"""


def files_in(folder):
    return {path.relative_to(folder) for path in Path(folder).rglob("*.*")}


def test_an_installed_wheel_has_its_own_templates_and_static_files(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, CHECKOUT], check=True)
    installed = tmp_path / "site-packages"
    with zipfile.ZipFile(next(tmp_path.glob("tickwell-*.whl"))) as wheel:
        wheel.extractall(installed)

    found = subprocess.check_output(
        [sys.executable, "-c", WHERE_ASSETS_ARE], cwd=installed, text=True
    )

    for folder, name in zip(found.splitlines(), ["templates", "static"], strict=True):
        assert Path(folder) == installed / "scheduler_site" / name
        assert files_in(folder) == files_in(CHECKOUT / name)
    top_level = {path.name for path in installed.iterdir() if path.suffix != ".dist-info"}
    assert top_level == {"scheduler_site", "cluster", "jobs"}
