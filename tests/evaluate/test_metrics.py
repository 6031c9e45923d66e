import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from baitless.evaluate.metrics import curves, false_alarms_at, rate, recall_at, reliability, threshold_at


@pytest.mark.parametrize(("count", "total"), [(0, 83), (2, 83), (83, 83)])
def test_rates_have_wilson_intervals(count, total):
    found, expected = rate(np.arange(total) < count), binomtest(count, total).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high) == pytest.approx((count / total, *expected), abs=1e-6)


def test_thresholds_allow_exactly_the_rate_asked_and_ties_are_misses():
    legitimate = np.arange(100)
    assert threshold_at(legitimate, 0.29) == 70
    assert recall_at([97, 98, 98.5, 200], legitimate, 0.01).value == 0.5
    assert recall_at(np.ones(10), np.ones(100), 0.01).value == 0
    assert false_alarms_at(np.arange(80, 100), legitimate, 0.95) == 19


def test_too_little_mail_is_said():
    assert recall_at([1], np.zeros(999), 0.001).value is None
    assert "1,000 legitimate" in recall_at([1], np.zeros(999), 0.001).note
    assert recall_at([1], np.zeros(1000), 0.001).note.startswith("rough")
    assert recall_at([1], np.zeros(1000), 0.01).note == ""
    assert rate([]) is curves([], [0.1]) is curves([0.1], []) is reliability([], []) is None


def test_the_recall_interval_covers_the_truth_about_as_often_as_it_says():
    chance, truth = np.random.default_rng(0), 1 - NormalDist(3).cdf(NormalDist().inv_cdf(0.99))
    found = [recall_at(chance.normal(3, 1, 300), chance.normal(0, 1, 700), 0.01) for _ in range(300)]
    assert 0.91 < np.mean([each.low <= truth <= each.high for each in found]) < 0.99


def test_areas_and_calibration_agree_with_scikit_learn():
    chance = np.random.default_rng(1)
    scores = chance.random(20_000).round(3)
    labels = chance.random(len(scores)) < scores
    found, calibration = curves(scores[labels], scores[~labels]), reliability(scores[labels], scores[~labels])
    assert found.roc_auc == pytest.approx(roc_auc_score(labels, scores))
    assert found.average_precision == pytest.approx(average_precision_score(labels, scores))
    assert len(found.recall) <= 201
    assert (found.recall[-1], found.false_alarm_rate[-1]) == (1, 1)
    assert calibration.brier == pytest.approx(brier_score_loss(labels, scores))
    assert calibration.expected_error < 0.02
    assert reliability([], [0.9, 1.0]).expected_error == pytest.approx(0.95)


def test_the_metrics_need_numpy_alone():
    heavy = "{'sklearn', 'scipy', 'pyarrow', 'onnxruntime', 'tokenizers', 'selectolax'}"
    code = f"import sys, baitless.evaluate.metrics; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
