"""What the evaluator needs to know about a callable."""

import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Policy:
    """A callable from an observation to an action, both as the environment has them. A bare one gets these defaults.

    Attributes:
        act: The callable. It is called from other threads, one call at a time, and must not explore.
        batched: It takes a row for each of several episodes, and returns as many.
        timed: It takes the time as a second argument; an array of times, if it is batched.
        held: Each action is held for a control interval. If not, it acts at every instant, where the problem allows.
        memory: `act()` makes a new callable for each episode, or batch of episodes, and that one may keep state.
        knows_model: For reports: it was made with the problem's equations.
        seconds: For reports: how long its training took.
        env_steps: For reports: how many environment steps its training took.
        model_evaluations: For reports: how often its training evaluated the rates. Environments count that.
    """

    act: Callable[..., Any]
    _: KW_ONLY
    batched: bool = False
    timed: bool = False
    held: bool = True
    memory: bool = False
    knows_model: bool = False
    seconds: float | None = None
    env_steps: int = 0
    model_evaluations: int = 0

    def __post_init__(self) -> None:
        if not callable(self.act):
            raise TypeError(f"a policy must be callable, and {self.act!r} is not")
        if self.memory and not self.held:
            raise ValueError("a policy with memory must be held, since a solver asks at times that are out of order")
        spent = self.seconds or 0, operator.index(self.env_steps), operator.index(self.model_evaluations)
        if not all(0 <= amount < math.inf for amount in spent):
            raise ValueError("`seconds`, `env_steps` and `model_evaluations` must be finite and not negative")


Actor = Policy | Callable[..., Any]


def as_policy(actor: Actor) -> Policy:
    return actor if isinstance(actor, Policy) else Policy(actor)
