"""Run every benchmark, with its peers. Close all other work first.

    python benchmarks/run.py SHARED PEER_PYTHON

SHARED holds data/ and peers/. PEER_PYTHON has pymc, nutpie and arviz-stats. brms and mgcv run if R is installed.
"""

import shutil
import subprocess
import sys
from pathlib import Path

if len(sys.argv) != 3:
    sys.exit(__doc__)
here, (shared, peer) = Path(__file__).parent, sys.argv[1:]
for script in ("anes_m3", "families", "groups", "features"):
    arguments = [shared] if script == "features" else [shared, peer]
    subprocess.run([sys.executable, here / f"{script}.py", *arguments], check=True)
if shutil.which("Rscript"):
    subprocess.run([sys.executable, here / "r_peers.py", shared], check=True)
    subprocess.run([sys.executable, here / "groups.py", shared, peer, "mgcv"], check=True)
