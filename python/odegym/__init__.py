"""Control problems written as differential equations: Gymnasium environments, agents, and one evaluator for them all.

Importing it registers each of `PROBLEMS` with Gymnasium, as `odegym/NAME-v0`.
"""

from odegym._commands import Results, Run, Score, Trained, evaluate, run, train
from odegym._envs import Env, VectorEnv, make, make_vec, register
from odegym._native import PROBLEMS, VERSION
from odegym._policy import Policy

__all__ = [
    "PROBLEMS",
    "Env",
    "Policy",
    "Results",
    "Run",
    "Score",
    "Trained",
    "VectorEnv",
    "evaluate",
    "make",
    "make_vec",
    "run",
    "train",
]
__version__ = VERSION

register()
