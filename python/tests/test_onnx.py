"""Exported models, run in onnxruntime and held against the evaluator's actions."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import odegym

QUICK = {"ppo.steps": 1e4, "adjoint": {"warm_up": 10, "rounds": 1, "iterations": 5}}


@pytest.fixture
def exported(command):
    """A policy file's model, as a function of named columns."""

    def load(policy):
        path = json.loads(command("export", policy, "--format", "onnx", "--json"))["file"]
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        names = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
        return lambda columns: session.run(["controls"], {"inputs": np.column_stack([columns[n] for n in names])})[0]

    return load


@pytest.fixture
def assert_matches_the_evaluator(command, exported):
    def check(problem, policy, measure=lambda columns: {}):
        # The last row only repeats a held action.
        episode = json.loads(command("simulate", problem, "--policy", policy, "--json"))
        columns = {name: np.array(column[:-1]) for name, column in episode.items()}
        env = odegym.make(problem)
        expected = np.column_stack([columns[name] for name in env.action_names])
        found, space = exported(policy)(columns | measure(columns)), env.action_space
        assert found.shape == expected.shape
        np.testing.assert_allclose((found - expected) / (space.high - space.low), 0, atol=1e-11)
        return expected

    return check


def stored_law(law):
    overrides = {"agent.line.law": law, "optimum": False, "episodes": 1}
    return Path(odegym.run("trial.toml", overrides=overrides)[0]["folder"], "policy.safetensors")


@pytest.mark.parametrize(
    ("agent", "overrides"),
    [("ppo", QUICK), ("adjoint", QUICK), ("oracle", {"oracle.hold": True}), ("oracle", {}), ("constant", {})],
)
def test_what_each_agent_trains(assert_matches_the_evaluator, agent, overrides):
    assert_matches_the_evaluator("bioreactor", odegym.train("bioreactor", agent, overrides=overrides)["policy"])


@pytest.mark.parametrize("problem", ["sit", "sit-poster"])
def test_networks_with_features(assert_matches_the_evaluator, problem):
    def totals(state):
        return {"M_T": state["M"] + state["M_s"], "F_T": state["F"] * (1 + state["M_s"] / (state["M"] + 1e-100))}

    assert_matches_the_evaluator(problem, odegym.train(problem, "ppo", overrides=QUICK)["policy"], totals)


OPERATIONS = [
    "-0.25 * x - -x / 3 + abs(0.25 - t) - sqrt(x) + exp(-x) * log(x + 1) - x^2.5 + 2^x / 9 - (-x / 4)^3",
    "(sin(3 * x) - cos(t + x) + tan(x / 2) - tanh(x)) / 2",
    "(asin(x / 2) + atan2(x - 0.7, t - 0.5) + atan(9 * t - 4) + floor(7.3 * t) + mod(x, 0.37) + sign(t - 0.3)) / 20",
    "min(x, 0.7) - max(t, 0.5)",
    "((t < 0.4) + 2 * (t <= 0.4) + 4 * (t == 0.2) + 8 * (t != 0.8)) / 16 + if(t > 0, -x, -0.25)",
    # In 32 bits these constants are 0 and 1, and an optimiser might drop them.
    "log(t + 1e-100) / 1000 + (x * 1.00000001 - x / 1.00000001) * 1e2",
]


def test_every_operation(assert_matches_the_evaluator):
    text = Path("tiny.toml").read_text().replace('rate = "u"', 'rate = "u / 9"') + "observation.measure = ['x']\n"
    more = "".join(f"controls.u{index} = {{ min = -9, max = 9 }}\n" for index in range(len(OPERATIONS)))
    Path("tiny.toml").write_text(text + more)
    actions = assert_matches_the_evaluator("tiny.toml", stored_law(["9 * t - 5", *OPERATIONS]))
    assert {-2, 1} <= set(actions[:, 0]) and (abs(actions) < 9).all()


def test_an_undefined_law_is_not_clipped_into_a_number(exported):
    controls = exported(stored_law("sqrt(x) - 1"))({"x": [1.0, -1.0], "t": [0.0, 0.0]})
    np.testing.assert_array_equal(controls, [[0], [np.nan]])
