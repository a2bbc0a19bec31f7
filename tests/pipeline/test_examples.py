"""The example projects on the public data, as far as the figures that are known for it."""

from decimal import Decimal

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from benchmarks.projects import example_project, materialize
from nudge_core.api import cluster, standardize
from nudge_core.features.rfm import rfm_values
from tests.pipeline.projects import configure, connect, nudge, rows


def test_berka_is_accounted_for_and_its_truncated_copy_stops_one_month(public_data, tmp_path):
    said = nudge(example_project("berka", public_data, tmp_path), "check")
    assert "42,945 rows" in said
    assert "accepted rows: 36,710,603.70" in said
    assert "Rejected" not in said
    configure(tmp_path, "trans.asc", "trans_truncated.asc")
    configure(tmp_path, "1994-02", "1994-03")
    said = nudge(tmp_path, "check", succeeds=False)
    assert said.count("is stopped") == 1
    assert "1994-03 is stopped before any alert: data/trans_truncated.asc is truncated" in said


def test_birminghams_real_faults_stop_their_months_and_no_others(public_data, tmp_path):
    configure(example_project("birmingham", public_data, tmp_path), '"2015-06"', '"2014-04"')
    configure(tmp_path, '"2017-11"', '"2018-01"')
    stopped = [line[:7] for line in nudge(tmp_path, "check", succeeds=False).splitlines() if line.endswith("stopped")]
    assert stopped == ["2014-05", "2014-06", "2015-04", "2017-12"]


def test_online_retail_has_its_known_customers_sales_and_segments(public_data, tmp_path):
    materialize(example_project("online_retail", public_data, tmp_path), ["rfm"])
    last = "FROM rfm WHERE month = '2011-12-01'"
    assert rows(tmp_path, f"SELECT count(*), sum(frequency), round(sum(monetary), 2) {last}") == [
        (4339, 18536, Decimal("8911407.90"))
    ]
    values = standardize(rfm_values(connect(tmp_path).sql(f"{last} ORDER BY customer_id").df()))
    labels = cluster(values, k=4).labels
    assert sorted(np.bincount(labels)) == pytest.approx([558, 941, 1390, 1450], rel=0.05)
    assert silhouette_score(values, labels) == pytest.approx(0.380, abs=0.005)
