"""The one place where a policy meets an environment, for training and for scoring."""

from jaxes.rollouts.api import evaluate, rollout, typed_key, with_horizon
from jaxes.rollouts.callback_errors import callback_errors
from jaxes.rollouts.choice import choose_devices, make_collector, make_evaluator
from jaxes.rollouts.engine import ENGINES, Engine
from jaxes.rollouts.episode import Episode
from jaxes.rollouts.evaluator import Evaluator
from jaxes.rollouts.members import Members
from jaxes.rollouts.results import Evaluation, Rollout
from jaxes.rollouts.tallies import Step, Tally
