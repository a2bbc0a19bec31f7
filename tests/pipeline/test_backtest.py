from tests.pipeline.projects import configure, nudge, rows


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_backtest_counts_what_the_rules_fire_for_and_changes_nothing(reference):
    before, lines = files(reference), nudge(reference, "backtest").splitlines()
    people = {line.split()[0]: line.split()[-1] for line in lines if line}
    fired = dict(rows(reference, "SELECT rule, count(DISTINCT customer_id)::TEXT FROM alerts GROUP BY rule"))
    assert fired
    assert {rule: people[rule] for rule in fired} == fired
    assert lines[-1].startswith("Nothing was planted")
    assert files(reference) == before


def test_a_backtest_refuses_evidence_that_is_out_of_date(project):
    configure(project, "start_month", "anomalies.false_warning_budget = 0.01\nstart_month")
    assert "Run `nudge run` first" in nudge(project, "backtest", succeeds=False)
