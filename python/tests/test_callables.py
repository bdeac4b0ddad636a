import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import odegym
from odegym import Policy


def gain(factor, **spent):
    return Policy(lambda seen: factor * seen[0], **{"seconds": 0, **spent})


def objective(law):
    return odegym.evaluate("tiny.toml", law=law, episodes=16, overrides={"feedback": "sampled"})["objective"]


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize("batched", [True, False])
def test_a_callable_scores_as_the_same_law_does(batched, held):
    def act(seen, time):
        return np.stack([200 + seen[..., 1] / 10, time / 20 + seen[..., 0]], axis=-1)

    # More episodes than the evaluator steps together.
    terms = {
        "episodes": 130 if held else 3,
        "start": {"C_X": [1, 2]},
        "overrides": {"feedback": "sampled" if held else "continuous", "steps": 10},
    }
    ours = odegym.evaluate("bioreactor", Policy(act, batched=batched, timed=True, held=held), **terms)
    law = odegym.evaluate("bioreactor", law=["200 + C_N / 10", "t / 20 + C_X"], **terms)
    assert ours["objectives"] == pytest.approx(law["objectives"], rel=1e-8)
    assert ours["violation"] == pytest.approx(law["violation"], rel=1e-6) and ours["held"] == held


def test_a_bare_callable_is_held_and_scores_its_return():
    env, total, ended = odegym.make("van-der-pol-free"), 0, False
    seen, _ = env.reset()
    while not ended:
        seen, reward, ended, *_ = env.step(-seen[0])
        total += reward
    assert odegym.evaluate("van-der-pol-free", lambda seen: -seen[0])["objective"] == pytest.approx(-total, rel=1e-4)


@pytest.mark.parametrize("batched", [True, False])
def test_each_episode_has_its_own_memory(batched):
    def remember_the_start():
        starts = []
        return lambda seen: (starts.append(seen[..., 0]), -starts[0])[1]

    # x falls in a line from its start, so the start is x / (1 - t).
    score = odegym.evaluate("tiny.toml", Policy(remember_the_start, memory=True, batched=batched))
    law = odegym.evaluate("tiny.toml", law="-x / (1 - t)", overrides={"feedback": "sampled"})
    assert score["objectives"] == pytest.approx(law["objectives"])


def late_memory():
    calls = itertools.count()
    return lambda seen: float(next(calls) > 5)


@pytest.mark.parametrize(
    ("act", "error", "cause"),
    [
        (lambda seen: 1 / 0, ZeroDivisionError, "division"),
        (lambda seen: [0, 0], ValueError, r"shape \(1,\), not \(2,\)"),
        (Policy(lambda seen: [0], batched=True), ValueError, r"shape \(2, 1\), not \(1,\)"),
        (lambda seen: None, TypeError, "not None"),
        (lambda seen: np.nan, RuntimeError, "`u` is not a number at t = 0"),
        (lambda seen: np.random.normal(), ValueError, "different actions"),
        (late_memory(), ValueError, "different actions"),
    ],
)
def test_a_faulty_callable_raises(act, error, cause):
    with pytest.raises(error, match=cause):
        odegym.evaluate("tiny.toml", act, episodes=2)


def test_callables_join_the_report_with_what_they_spent(command):
    mine = [gain(-0.5, seconds=40, env_steps=1000), gain(-0.7, seconds=60, env_steps=3000, model_evaluations=8)]
    results = odegym.run("trial.toml", agents={"mine": mine})
    runs = pd.DataFrame(results).query("agent == 'mine'")
    assert runs["objective"].tolist() == pytest.approx([objective("-0.5 * x"), objective("-0.7 * x")], rel=1e-12)
    assert runs[["seed", "seconds", "env_steps", "model_evaluations"]].fillna(-1).values.tolist() == [
        [0, 40, 1000, -1],
        [1, 60, 3000, 8],
    ]
    assert (runs["gap_percent"] > 0).all() and not results.missing
    assert json.loads(command("report", results.folder, "--json"))["runs"] == results
    assert pd.read_csv(results.folder / "tables/comparison.csv").set_index("agent")["seconds"]["mine"] == 50


def test_a_callable_never_gets_the_score_of_an_earlier_one():
    first = odegym.run("trial.toml", agents={"mine": [gain(-0.5), gain(-0.6)], "kept": gain(0)})
    second = odegym.run("trial.toml", agents={"mine": gain(0.3)})
    assert [run["agent"] for run in second] == ["line", "mine", "kept"]
    assert second[1]["objective"] == pytest.approx(objective("0.3 * x"), rel=1e-12)
    assert (second[0], second[2]) == (first[0], first[3])


def test_a_callable_can_be_for_one_problem_of_a_sweep():
    overrides = {"sweep": {"horizon": [1, 2]}, "optimum": False}
    name = odegym.run("trial.toml", overrides=overrides)[1]["env"]
    with pytest.warns(UserWarning, match="no training `seconds`"):
        results = odegym.run("trial.toml", overrides=overrides, agents={"mine": {name: lambda seen: 0}})
    [mine] = [run for run in results if run["agent"] == "mine"]
    assert (mine["env"], mine["objective"]) == (name, pytest.approx(2 * objective("0"))) and not results.missing


def test_an_exception_stops_the_experiment_and_stores_no_score():
    with pytest.raises(ZeroDivisionError):
        odegym.run("trial.toml", out="out", agents={"mine": Policy(lambda seen: 1 / 0, seconds=0)})
    assert not list(Path("out/tiny/mine").rglob("result.json"))


def test_a_callable_does_not_replace_another_kind_of_agent():
    odegym.run("trial.toml", out="out", overrides={"agents": ["line", "constant"], "optimum": False})
    with pytest.raises(ValueError, match="the agent `constant`, not `python`"):
        odegym.run("trial.toml", out="out", agents={"constant": gain(0)})
    assert Path("out/tiny/constant/seed-0/result.json").exists()


@pytest.mark.parametrize(
    ("agents", "cause"),
    [
        (lambda: {"Line": gain(0)}, "already has an agent"),
        (lambda: {"": gain(0)}, "printable name"),
        (lambda: {"mine": []}, "at least one"),
        (lambda: {"mine": {}}, "at least one"),
        (lambda: {"mine": {"tony": gain(0)}}, "did you mean `tiny`"),
        (lambda: {"mine": [gain(0), gain(0, held=False)]}, "same `held`"),
        (lambda: {"mine": gain(0, seconds=np.nan)}, "finite"),
        (lambda: {"mine": gain(0, memory=True, held=False)}, "must be held"),
    ],
)
def test_bad_agents_are_refused(agents, cause):
    with pytest.raises(ValueError, match=cause):
        odegym.run("trial.toml", agents=agents())


def test_a_brief_kick_of_a_continuous_callable_is_seen_and_confirmed():
    kick = Policy(lambda seen, time: max(0.0, 1 - abs(time - 0.655) / 5e-4), timed=True, held=False)
    score = odegym.evaluate("tiny.toml", kick, start={"x": 0}, overrides={"objective.running": "u"})
    assert score["objective"] == pytest.approx(5e-4, rel=1e-6) and score["error"] < 5e-10
