import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from nudge_core.numeric import arrays, kernels
from nudge_core.numeric.coded import Coded, rows_by_person


@pytest.fixture
def ragged():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((40, 3, 9)) < 0.3, np.nan, rng.normal(size=(40, 3, 9)))
    values[0] = np.nan
    return values


@pytest.mark.parametrize("axis", [0, -1])
def test_row_statistics_equal_numpy(ragged, axis):
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanmean(ragged, axis), np.nanquantile(ragged, 0.9, axis), np.nanmedian(ragged, axis)
    found = arrays.mean(ragged, axis), arrays.quantile(ragged, 0.9, axis), arrays.median(ragged, axis)
    np.testing.assert_allclose(found, expected)
    assert (arrays.present(ragged, axis) == np.isfinite(ragged).sum(axis)).all()
    assert np.isnan(arrays.median(ragged[:0], 0)).all()


def test_slopes_equal_scipy(ragged):
    rows = ragged[arrays.present(ragged) > 2]
    lines = [stats.linregress(np.flatnonzero(np.isfinite(row)), row[np.isfinite(row)]) for row in rows]
    assert arrays.slope(rows) == pytest.approx([line.slope for line in lines])
    assert arrays.slope_t(rows) == pytest.approx([line.slope / line.stderr for line in lines])
    assert arrays.slope(np.array([[np.nan, 5], [np.nan, np.nan]])).tolist() == [0, 0]


def test_pairs_equal_pandas():
    rng = np.random.default_rng(0)
    person, code = np.sort(rng.integers(0, 30, 400, dtype=np.int32)), rng.integers(-1, 12, 400, dtype=np.int32)
    groups, firsts = kernels.number_pairs(person, code, 12)
    expected, known = pd.MultiIndex.from_arrays([person, code]).factorize()
    assert (groups == expected).all()
    asked = np.sort(rng.integers(5, 33, 300, dtype=np.int32)), rng.integers(-1, 12, 300, dtype=np.int32)
    found = kernels.find_pairs(*asked, person[firsts], code[firsts], 12)
    assert (found == known.get_indexer(pd.MultiIndex.from_arrays(asked))).all()


def test_codes_across_chunks_and_past_sixteen_bits():
    chunks = [pa.array(values, pa.string()).dictionary_encode() for values in (["b", None], ["a", "b"])]
    coded = Coded.of(pa.chunked_array(chunks)).or_else(Coded.of(pa.chunked_array([["x", "a", "x", "x"]])))
    assert coded.labels.take(coded.codes).to_pylist() == ["b", "a", "a", "b"]
    assert rows_by_person(np.array([70_000, 5_000, 9, 5_000]), np.array([1, 1, 0, 1])).tolist() == [1, 3, 0]


def test_loops_import_where_neither_the_package_nor_the_home_can_be_written(tmp_path):
    package = shutil.copytree(
        Path(arrays.__file__).parents[1], tmp_path / "nudge_core", ignore=shutil.ignore_patterns("__pycache__")
    )
    for blocked in (package / "numeric" / "__pycache__", tmp_path / "home"):
        blocked.touch()  # a file where a folder is wanted stops root too
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import nudge_core.numeric.dtw"], cwd=tmp_path, env=environment, check=True)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("nudge-numba-*")] == [0o700]
