"""Fitting the linear model on the same examples as the encoder."""

import warnings

import numpy as np

from baitless.corpus.examples import Examples
from baitless.progress import SILENT, Progress
from baitless.scan.linear import BUCKETS, CUE_BUCKETS, LinearModel, header_features, scale_of, word_features
from baitless.text.windows import PASSAGE_CHARACTERS

# Past this the model gains nothing, and the matrix would pass half a gigabyte.
_MAX_ROWS = 150_000
# Cues are few and always present; scaled down, they are penalised about as much as the words are.
_CUE_VALUE = 0.15


def fit_linear(examples: Examples, l2: float, progress: Progress = SILENT) -> LinearModel:
    from scipy.sparse import csr_matrix
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    count = min(len(examples), _MAX_ROWS)
    blocks, values = [], []
    with progress.task("Fitting the linear model", count) as task:
        for header, body in zip(examples.headers[:count], examples.bodies, strict=False):
            cues, header_words = header_features(header)
            words = word_features(body[:PASSAGE_CHARACTERS])
            blocks += [cues, header_words, words]
            values += [_CUE_VALUE, scale_of(header_words), scale_of(words)]
            task.advance()
        lengths = np.array([len(block) for block in blocks])
        # Only buckets that occur become columns, which makes a small corpus quick to fit.
        buckets = np.concatenate(blocks)
        is_used = np.bincount(buckets, minlength=BUCKETS) > 0
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[buckets]
        row_starts = np.concatenate([[0], np.cumsum(lengths)[2::3]]).astype(np.int32)
        matrix = csr_matrix((np.repeat(np.float32(values), lengths), columns, row_starts), (count, is_used.sum()))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=1 / (l2 * count), max_iter=100, tol=1e-5).fit(matrix, examples.labels[:count])
    weights = np.zeros(BUCKETS, np.float32)
    weights[is_used] = fitted.coef_[0]
    weights[:CUE_BUCKETS] *= _CUE_VALUE
    weights[-1] = fitted.intercept_[0]
    return LinearModel(weights)
