"""Stegmueller's M3 on the ANES complete cases: apcstan beside PyMC with nutpie, in one run.

    python benchmarks/anes_m3.py SHARED PEER_PYTHON

SHARED holds data/anes_voters.csv.gz and peers/anes_pymc.py. PEER_PYTHON has pymc, nutpie and arviz-stats.
"""

import argparse
import json
import resource
import statistics
import subprocess
import time
from pathlib import Path

import pandas as pd

import apcstan as apc

M3 = apc.Model(
    "vote_dem ~ educ_years + income + attendance + female + married + black + midterm + party_id + region",
    "probit",
    age=apc.spline("age"),
    period=apc.iid("year"),
    cohort=apc.rw2("cohort"),
    varying=[apc.varying("denomination", reference="None or other")],
    identify=apc.by_prior(),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("peer_python")
    args = parser.parse_args()
    data = pd.read_csv(args.shared / "data/anes_voters.csv.gz").dropna()
    M3.fit(data, seed=0, progress=False)  # warms the cache

    ours, theirs = [], []
    for seed in (1, 2, 3):
        start = time.perf_counter()
        health = M3.fit(data, seed=seed, cores=2, progress=False).diagnostics
        seconds = time.perf_counter() - start
        ours.append(health.min_ess / seconds)
        print(
            f"apcstan {seconds:5.1f} s  ESS {health.min_ess:5.0f}  {health.divergences} divergences",
            flush=True,
        )
        command = [args.peer_python, args.shared / "peers/anes_pymc.py", f"--seed={seed}"]
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
        theirs.append(peer["min_ess_per_s"])
        print(
            f"nutpie  {peer['sample_s']:5.1f} s  ESS {peer['min_ess']:5.0f}  {peer['divergences']} divergences"
        )
    first, second = statistics.median(ours), statistics.median(theirs)
    print(f"Median ESS/s: {first:.0f} against {second:.1f}, {first / second:.0f} times")
    print(f"Peak memory of this process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
