"""Install dy2st from a wheel, an sdist and a git URL, and use each from a folder with its own runtime.py."""

import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run("git", "clone", "-q", ROOT, "clone", folder=folder)
        run(sys.executable, "-m", "build", "-o", "dist", "clone", folder=folder)
        user = folder / "user"
        user.mkdir()
        (user / "runtime.py").write_text("raise SystemExit('the wrong runtime was imported')\n")
        shutil.copy(ROOT / "examples" / "solver.py", user)
        sources = {
            "wheel": next(folder.glob("dist/*.whl")),
            "sdist": next(folder.glob("dist/*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }
        for name, source in sources.items():
            venv.create(folder / name, with_pip=True)
            tools = folder / name / "bin"
            run(tools / "pip", "install", "-q", source, folder=user)
            solved = run(tools / "python", "-W", "error", "solver.py", folder=user)
            if "_jst.for_loop" not in run(tools / "dy2st", "show-code", "solver.py", folder=user):
                sys.exit(f"{name}: show-code printed no loop")
            print(f"{name}: ok; the example ended with: {solved.splitlines()[-1]}")


if __name__ == "__main__":
    main()
