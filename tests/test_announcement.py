"""What a command says of its cost before it trains."""

import pytest
import torch

from factbench.run import announcement
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.training.process_group import ONE_PROCESS


@pytest.fixture
def seconds(tiny, monkeypatch):
    """seconds(methods, **settings) gives the time that is announced on a machine of a fixed speed."""
    monkeypatch.setattr("factbench.run.estimates.matmul_rate", lambda device, dtype: 1e9)

    def announced(*methods, **settings):
        said = []
        monkeypatch.setattr(announcement, "duration", said.append)
        request = make_request(methods, make_setup(tiny(), None, "smoke"), [0], settings)
        experiment = request.experiment(torch.device("cpu"))
        plans = [experiment.plan(recipe, 0) for recipe in request.recipes()]
        announcement.announce(experiment, plans, ONE_PROCESS, lambda note: None)
        return said[0]

    return announced


def test_the_time_does_not_depend_on_the_order_of_the_methods(seconds):
    assert seconds("statement_only", "more_lines") == seconds("more_lines", "statement_only")


def test_a_larger_budget_adds_time_to_stage_two_alone(seconds):
    def added(**settings):
        return seconds("more_lines", **settings) - seconds("statement_only", **settings)

    assert added() > 0 and added(stage_one_updates=20) == pytest.approx(added())
