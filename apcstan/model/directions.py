"""The algebra of directions in the effects. A set of directions is a matrix with one in each column."""

import numpy as np
from scipy import linalg, sparse

NULL_EIGENVALUE = 1e-10  # one cell in ten million gives about 1e-7, and rounding about 1e-14
NEGLIGIBLE = 1e-7
MANY = 600  # coefficients, beyond which it pays to use a basis's zeros and to avoid eigenvectors


def on_coefficients(gram: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Take Z'Z from one predictor's entries to the coefficients of all predictors."""
    if basis.shape[1] > MANY:
        columns = sparse.csr_array(basis)
        return (
            columns.T
            @ (sparse.block_diag([sparse.csr_array(gram)] * (len(basis) // len(gram))) @ columns).toarray()
        )
    return basis.T @ (gram @ basis.reshape(len(basis) // len(gram), len(gram), -1)).reshape(basis.shape)


def null_coefficients(gram: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Columns that span the changes in coefficients that move no predictor."""
    norms = np.linalg.norm(basis, axis=0)
    null = _null_space(on_coefficients(gram, basis / norms))
    return np.where(np.abs(null) > 1e-10, null, 0) / norms[:, None]


def _null_space(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal columns, of a positive semi-definite matrix."""
    if len(matrix) <= MANY:
        values, vectors = np.linalg.eigh(matrix)
        return vectors[:, values < NULL_EIGENVALUE]
    factor, order, rank, _ = linalg.lapack.dpstrf(matrix, tol=NULL_EIGENVALUE)
    null = np.empty((len(matrix), len(matrix) - rank))
    null[order - 1] = np.vstack(
        [-linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:]), np.eye(null.shape[1])]
    )
    return np.linalg.qr(null).Q


def orthonormal(directions: np.ndarray) -> np.ndarray:
    """An orthonormal basis for these columns."""
    norms = np.linalg.norm(directions, axis=0)
    left, sizes, _ = np.linalg.svd(directions[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return left[:, sizes > NEGLIGIBLE]


def unmoved_by(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The part of these orthonormal directions that changes none of the linear functions in `rows`."""
    if not len(rows) or not directions.size:
        return directions
    _, sizes, right = np.linalg.svd(
        normalised(rows) @ directions, full_matrices=len(rows) < directions.shape[1]
    )
    return directions @ right[np.sum(sizes > NEGLIGIBLE) :].T


def normalised(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def without_rounding(rows: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Zero what cancelled, which `moves` would otherwise scale up and take for a direction."""
    return np.where(np.abs(rows) > 1e-11 * np.abs(before).max(1, keepdims=True), rows, 0)


def moves(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each linear function changes along any of these orthonormal directions."""
    return np.linalg.norm(normalised(rows) @ directions, axis=1) > 10 * NEGLIGIBLE


def rank(matrix: np.ndarray) -> int:
    return int(np.sum(np.linalg.svd(matrix, compute_uv=False) > NEGLIGIBLE))


def shifted(effects: np.ndarray, directions: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Move effects, shaped (..., effect), along these directions until rows @ effects = values."""
    return effects + (values - effects @ rows.T) @ steps_to_meet(directions, rows)


def steps_to_meet(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the shortest move along these directions that raises it by 1 and leaves the others.

    Shaped (row, effect). Where the directions can't do that, it is the least-squares solution.
    """
    left, sizes, right = np.linalg.svd(rows @ directions, full_matrices=False)
    kept = sizes > NEGLIGIBLE
    return (left[:, kept] / sizes[kept]) @ right[kept] @ directions.T
