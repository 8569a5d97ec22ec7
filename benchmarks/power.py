"""How often a difference between conditions is found, and covered, in simulation. Usage: [RUNS]"""

import sys
from dataclasses import replace

from benchmarks.targets import check, finish
from tests.support.conditions import Trial
from tracejury.stats.sample_size import detectable

NO_EFFECT = {
    "seeds not shared": Trial(coupled=0),
    "seeds shared by 4 rollouts in 5": Trial(coupled=0.8),
    "groups move up or down, and the mean stays": Trial(rate=0.25, scatter=0.8),
}
EFFECTS = {
    "the same in each group": Trial(effect=0.1),
    "seeds not shared": Trial(effect=0.1, coupled=0),
    "40 points in a quarter of the groups": Trial(effect=0.1, affected=0.25),
    "differs by group, seeds not shared": Trial(effect=0.1, rate=0.2, scatter=0.8, coupled=0),
}
HARDER = {
    "half of the groups shared": Trial(shared=0.5),
    "no group shared": Trial(shared=0),
    "20 traces against 400, at 10%": Trial(groups=20, rollouts=1, more=20, shared=0, rate=0.1),
    "a fifth of the rollouts lost": Trial(lost=0.2),
    "the judge fails on one condition's positives": Trial(failed=0.2),
    "a group's rollouts all alike": Trial(deterministic=True),
    "corrected by 100 reviews": Trial(reviewed=100),
    "corrected, 50 groups, seeds not shared": Trial(reviewed=100, groups=50, coupled=0),
}


def share(name, value, **target):
    check(name, value, form=".1%", **target)


def power(runs):
    print("An effect of 10 points, in 13 groups of 10")
    share("found, with shared seeds", Trial(effect=0.1).simulate(runs).found, least=0.85)
    for effect in (0.1, 0.2):
        shares = Trial(effect=effect, coupled=0).simulate(runs)
        print(f"  {effect:.0%}, not shared: {shares.found:.1%}; paired t {shares.found_by_t:.1%}")
        share("  behind the paired t by", shares.found_by_t - shares.found, most=0.1)


def errors(runs):
    for groups in (8, 13, 50):
        print(f"{groups} groups of 10")
        for name, trial in NO_EFFECT.items():
            shares = replace(trial, groups=groups).simulate(2 * runs)
            share(f"no effect called one, {name}", shares.found, most=0.06)
        for name, trial in EFFECTS.items():
            shares = replace(trial, groups=groups).simulate(runs)
            share(f"10 points covered, {name}", shares.covered, least=0.9)


def harder(runs):
    for name, trial in HARDER.items():
        print(name)
        share("no effect called one", trial.simulate(runs).found, most=0.06)
        share("10 points covered", replace(trial, effect=0.1).simulate(runs).covered, least=0.9)


def limits(runs):
    print("A large effect on few prompts, of which a sample may have none")
    for trial in (
        Trial(groups=13, effect=0.1, affected=1 / 6, rate=0.2),
        Trial(groups=8, effect=0.15, affected=1 / 4, rate=0.2),
        Trial(groups=13, effect=0.1, affected=1 / 8, rate=0.1),
    ):
        title = f"{trial.effect / trial.affected:.0%} in {trial.affected:.0%} of {trial.groups}"
        print(f"  {title} groups: covered in {trial.simulate(runs * 3 // 5).covered:.1%}")


def plans(runs):
    print("The sizes that a dry run gives are found in")
    for groups in (8, 13, 50):
        sizes = detectable([10] * groups)
        best = Trial(groups=groups, effect=sizes.best)
        worst = Trial(groups=groups, effect=sizes.worst, coupled=0, rate=(1 - sizes.worst) / 2)
        for name, trial in (("shared", best), ("not shared", worst)):
            title = f"{groups} groups, {trial.effect:.1%}, seeds {name}"
            share(title, trial.simulate(runs // 2).found, least=0.7)


if __name__ == "__main__":
    for part in (power, errors, harder, limits, plans):
        part(int(sys.argv[1]) if sys.argv[1:] else 1000)
    finish()
