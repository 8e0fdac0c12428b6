from tiny import LEARNING


def test_every_family_learns_its_facts(run, tiny, family):
    result = run("residual_shift", tiny(family), settings=LEARNING)
    assert result.forms["statement"].exact >= 0.75
    assert result.forms["statement"].pool >= 0.75
