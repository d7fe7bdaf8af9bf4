"""How often a measured study claims a gain: where there is none, and where it is 10%.

    python -m benchmarks.significance [STUDIES]

Each study is the sweep's own loop with 8 starts on the stand-in, whose throughput is replaced: every
config but the baseline has the true gain, and each start has 2% noise. The model expects a gain in both
cases. A study claims one if any of its picks does.
"""

import math
import random
import sys

from autotune.search.trials.gains import Gains
from tests.sweep.in_process import SMALL, Cards, at_speed, request_for, run_trials, screener_for

NOISE, SPEED = 0.02, 600.0


def claims(request, screener, truth, true_gain, seed):
    dice = random.Random(f"{true_gain} {seed}")

    def alter(job, result):
        gain = 0 if job.candidate == request.spec.baseline else true_gain
        return at_speed(result, SPEED * (1 + gain) * math.exp(dice.gauss(0, NOISE)))

    analysis = run_trials(request, Cards(request, NOISE, seed, alter=alter, truth=truth), screener).analysis
    picks = analysis.picked.picks.values()
    return any(Gains(analysis.evaluator).of(pick.candidate).significant for pick in picks)


def main(studies):
    request = request_for(**SMALL, trials=8)
    screener, truth = screener_for(request), Cards(request).truth
    false, found = (
        sum(claims(request, screener, truth, gain, seed) for seed in range(studies)) for gain in (0, 0.1)
    )
    print(f"No true gain: {false} of {studies} studies claim one (target: at most 7.5%)")
    print(f"A true gain of 10%: {found} of {studies} claim one (target: at least 80%)")
    return 0 if false <= 0.075 * studies and found >= 0.8 * studies else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 200))
