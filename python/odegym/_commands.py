"""The commands `train`, `run` and `evaluate`.

Wrong input raises `ValueError` or `TypeError`, and dynamics that fail raise `RuntimeError`. Ctrl-C stops each of them.
"""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from odegym import _native
from odegym._arguments import Name, Overrides, assignments
from odegym._policy import Actor, Policy, as_policy

Seeds = Actor | Sequence[Actor]


class Score(TypedDict):
    """The evaluator's verdict. `objective` is the mean of the episodes' `objectives`, in the problem's own sign.

    `error` is the evaluator's estimate of its own error in that, or `None` if the problem's solver defines the problem.
    """

    env: str
    objective: float
    error: float | None
    violation: float
    feasible: bool
    episodes: int
    feasible_episodes: int
    held: bool
    objectives: list[float]


class Run(TypedDict):
    """One agent on one problem from one seed. A failed run has a `reason` and no score.

    A cost that your own agent did not report is `None`.
    """

    env: str
    agent: str
    seed: int
    status: str
    objective: float | None
    violation: float | None
    feasible: bool
    episodes: int | None
    feasible_episodes: int | None
    seconds: float | None
    action_seconds: float | None
    env_steps: int | None
    model_evaluations: int | None
    derivative_evaluations: int
    refused_updates: int
    held: bool | None
    networks: str | None
    reason: str | None
    folder: str
    gap_percent: NotRequired[float | None]
    overall_gap_percent: NotRequired[float | None]


class Trained(Run):
    """A run, and the path of its policy file."""

    policy: str


class Results(list[Run]):
    """The runs in an experiment's folder; `pandas.DataFrame(results)` has a row for each.

    Attributes:
        folder: Where the runs, `report.html`, and its tables and figures are.
        text: The main tables and the verdict, which is also what it prints as.
        missing: What is wrong with each run folder that is damaged or unfinished.
    """

    def __init__(self, runs: Sequence[Run], folder: Name, text: str, missing: list[str]) -> None:
        super().__init__(runs)
        self.folder, self.text, self.missing = Path(folder), text, missing

    def __str__(self) -> str:
        return self.text


def train(
    env: Name, agent: str, *, seed: int = 0, out: Name | None = None, overrides: Overrides | None = None
) -> Trained:
    """Trains and evaluates one agent on one problem, unless that run has already finished in `out`.

    Args:
        env: A built-in problem or a problem file.
        agent: Such as `"ppo"` or `"adjoint"`.
        seed: Of the first weights, the exploration and the training starts.
        out: The run's folder; by default `results/runs/train/ENV/AGENT/seed-N`.
        overrides: Keys of the problem or the agent, as for `--set`: `{"parameters.mu": 2, "ppo.steps": 1e6}`.
    """
    trained: Trained = json.loads(_native.train(env, agent, seed, out, assignments(overrides)))
    return trained


def run(
    experiment: Name,
    *,
    out: Name | None = None,
    jobs: int = 0,
    seeds: int | None = None,
    overrides: Overrides | None = None,
    agents: Mapping[str, Seeds | Mapping[str, Seeds]] | None = None,
) -> Results:
    """Makes the runs of an experiment that are still missing, and writes its report.

    Args:
        experiment: A shipped experiment or an experiment file.
        out: The folder; by default `results/runs/NAME`.
        jobs: How many threads to use; 0 means one for each core.
        seeds: How many seeds each of the experiment's own agents gets.
        overrides: Keys of the experiment, its problems or its agents, as for `--set`.
        agents: Further agents, by name. Each is a callable or a `Policy`, or a list with one for each seed, or a
            mapping from problems' names to those. They are scored at every call, and replace the runs that
            callables left under the same names.
    """
    if not isinstance(agents, Mapping | None):
        raise TypeError(f"`agents` must map names to callables, not be {agents!r}; choose built-in ones in `overrides`")
    guests: list[tuple[str, str | None, list[Policy]]] = []
    for name, given in (agents or {}).items():
        by_problem = given.items() if isinstance(given, Mapping) else [(None, given)]
        for problem, actors in by_problem or [(None, [])]:
            policies = [as_policy(actor) for actor in (actors if isinstance(actors, Sequence) else [actors])]
            guests.append((name, problem, policies))
            if any(policy.seconds is None for policy in policies):
                warnings.warn(f"`{name}` has no training `seconds`, so the report shows a dash", stacklevel=2)
    changes = assignments(overrides) + assignments(None if seeds is None else {"seeds": seeds})
    return Results(**json.loads(_native.run(experiment, out, jobs, changes, guests)))


def evaluate(
    env: Name,
    policy: Name | Actor | None = None,
    *,
    law: str | Sequence[str] | None = None,
    episodes: int | None = None,
    start: Overrides | None = None,
    overrides: Overrides | None = None,
) -> Score:
    """Scores a policy or an explicit law with the evaluator.

    Args:
        env: A built-in problem or a problem file.
        policy: A policy file, a callable from an observation to an action, or a `Policy`.
        law: Instead, one formula for each control.
        episodes: How many starts to average over, where they are random; by default as many as a run.
        start: Values or `[low, high]` ranges for states to start at.
        overrides: Keys of the problem, as for `--set`.
    """
    source: Name | list[str] | Policy
    if policy is not None and law is None:
        source = policy if isinstance(policy, str | os.PathLike) else as_policy(policy)
    elif policy is None and law is not None:
        source = [law] if isinstance(law, str) else [str(formula) for formula in law]
    else:
        raise TypeError("give either a `policy` or a `law`")
    score: Score = json.loads(_native.evaluate(env, source, episodes, assignments(start), assignments(overrides)))
    return score
