import numpy as np
import paddle
import pytest
import scipy.linalg
from paddle import linalg

from harness import N, Op, assert_close, fixed, has_float64, measuring, suite, to_tensor, tracing, values

REAL = ["float32", "float64"]
UNCONJUGATED = "the CPU's gradient is wrong for complex numbers"
MISSHAPEN = "Paddle infers another shape than its kernels give"
ALL = [*REAL, "complex64", "complex128"]


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def dominant(shape):
    """Well conditioned, with a large diagonal."""
    plain = values(shape, -1, 1)
    return plain._replace(
        draw=lambda rng, shape, dtype: (plain.draw(rng, shape, dtype) + 4 * np.eye(*shape[-2:])).astype(dtype)
    )


def spread(shape):
    """With singular values, and eigenvalues of the Hermitian part, that lie well apart."""
    plain = values(shape, -0.25, 0.25)
    steps = np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)
    return plain._replace(draw=lambda rng, shape, dtype: (plain.draw(rng, shape, dtype) + steps).astype(dtype))


def record(name, call, reference, inputs, dtypes=ALL, **rest):
    return Op(name, call, reference, inputs, dtypes, **{"rounds": 2} | rest)


def each(function, shapes):
    """SciPy's function on each matrix of a batch. `shapes` are those of its results for one."""

    def batched(*arrays):
        found = [function(*matrices) for matrices in zip(*arrays)]
        return [
            np.array([f[i] for f in found], dtype or arrays[0].dtype).reshape(-1, *shape)
            for i, (shape, dtype) in enumerate(shapes)
        ]

    return batched


def triangular(upper, transpose, unit):
    def reference(a, b):
        a = np.triu(a, unit) if upper else np.tril(a, -unit)
        return np.linalg.solve((a.swapaxes(-1, -2) if transpose else a) + unit * np.eye(5), b)

    inputs = [dominant((5, 5)), values((N, 5, 3))]
    call = lambda a, b: linalg.triangular_solve(a, b, upper, transpose, bool(unit))  # noqa: E731
    cpu = True if upper or not unit else "the CPU's gradient keeps the diagonal"
    return record(f"triangular_solve/{upper:d}{transpose:d}{unit}", call, reference, inputs, cpu=cpu)


def lu_solve(form):
    def reference(b, packed):
        a = ((np.tril(packed, -1) + np.eye(4)) @ np.triu(packed))[..., [1, 3, 0, 2], :]
        return np.linalg.solve(a if form == "N" else a.swapaxes(-1, -2), b)

    def call(b, packed, pivots):
        return linalg.lu_solve(b, packed, pivots, form)

    inputs = [values((2, 4, 3)), dominant((2, 4, 4)), fixed([[3, 3, 4, 4]] * 2, "int32")]
    return record(
        f"lu_solve/{form}", call, lambda b, a, _: reference(b, a), inputs, cpu="the CPU's gradient is wrong with swaps"
    )


def both_logarithms(x):
    return list(np.linalg.slogdet(x))


TestSolving = suite(
    record("inverse", paddle.inverse, np.linalg.inv, [dominant((N, 6, 6))], [*ALL, "float16"]),
    record("solve", linalg.solve, np.linalg.solve, [dominant((N, 1, 5, 5)), values((2, 5, 3))], REAL, static=MISSHAPEN),
    record("solve/vector", linalg.solve, np.linalg.solve, [dominant((5, 5)), values((5,))], REAL),
    record(
        "solve/vectors",
        linalg.solve,
        lambda a, b: np.linalg.solve(a, b[..., None])[..., 0],
        [dominant((2, 5, 5)), values((2, 5))],
        ["float32"],
        static=MISSHAPEN,
    ),
    triangular(True, False, 0),
    triangular(False, True, 1),
    *(
        record(
            f"cholesky_solve/{upper:d}",
            lambda b, a, upper=upper: linalg.cholesky_solve(b, a, upper),
            lambda b, a, upper=upper: np.linalg.solve((low := np.tril(adjoint(a) if upper else a)) @ adjoint(low), b),
            [values((N, 5, 2)), dominant((5, 5))],
            REAL,
            cpu="the CPU's gradient reads the other triangle",
        )
        for upper in (False, True)
    ),
    lu_solve("N"),
    lu_solve("T"),
    *(
        record(
            f"matrix_power/{n}",
            lambda x, n=n: linalg.matrix_power(x, n),
            lambda x, n=n: np.linalg.matrix_power(x, n),
            [dominant((N, 4, 4))],
            cpu=UNCONJUGATED,
        )
        for n in (0, 5, -3)
    ),
    record("determinant", linalg.det, np.linalg.det, [values((N, 5, 5))]),
    record(
        "slogdet",
        linalg.slogdet,
        lambda x: np.stack(both_logarithms(x)),
        [dominant((N, 5, 5))],
        cpu="the CPU holds a complex sign constant",
        static=MISSHAPEN,
    ),
    record(
        "slogdet_v2",
        paddle.compat.slogdet,
        both_logarithms,
        [values((N, 3, 3))],
        cpu="the CPU holds a complex sign constant",
    ),
)


def lu(rows, columns):
    def factor(a):
        packed, pivots, _ = scipy.linalg.get_lapack_funcs("getrf", (a,))(a)
        return packed, pivots + 1

    reference = each(factor, [((rows, columns), None), ((min(rows, columns),), "int32")])
    return record(f"lu/{rows}x{columns}", linalg.lu, reference, [values((N, rows, columns))], rounds=4)


def unpacked(x, _):
    return np.eye(4)[[1, 3, 0, 2]].astype(x.dtype), np.tril(x, -1) + np.eye(4, 3), np.triu(x[:3])


def qr(rows, columns, mode="reduced", **rest):
    return record(
        f"qr/{rows}x{columns}_{mode}",
        lambda x: linalg.qr(x, mode),
        lambda x: np.linalg.qr(x, mode),
        [dominant((N, rows, columns))],
        **rest,
    )


def hermitian(x):
    return x + x.conj().transpose([0, 2, 1])


TestFactors = suite(
    *(
        record(
            f"cholesky/{upper:d}",
            lambda x, upper=upper: linalg.cholesky(hermitian(x), upper),
            lambda x, upper=upper: (adjoint if upper else np.asarray)(np.linalg.cholesky(hermitian(x))),
            [dominant((N, 5, 5))],
            REAL,
        )
        for upper in (False, True)
    ),
    lu(5, 5),
    lu(3, 5),
    lu(5, 3),
    record("lu_unpack", linalg.lu_unpack, unpacked, [values((4, 3)), fixed([3, 3, 4], "int32")]),
    qr(6, 4),
    qr(3, 5),
    qr(5, 3, "complete", grad=False),
    qr(5, 3, "r", cpu="the CPU has no gradient"),
)


def magnitudes(decomposition):
    """What does not depend on the vectors' arbitrary phases."""
    return lambda x: [abs(part) for part in decomposition(x)]


def svd(rows, columns):
    def parts(library):
        def call(x):
            u, s, v = library.svd(x, full_matrices=False)
            return s, u @ v, abs(u)

        return call

    return record(
        f"svd/{rows}x{columns}",
        parts(linalg),
        parts(np.linalg),
        [spread((N, rows, columns))],
        rounds=4,
        cpu=UNCONJUGATED,
    )


def least_squares(driver, rows, columns):
    def reference(a, b):
        solution, residuals, rank, singular = np.linalg.lstsq(a, b, rcond=None)
        return [
            solution,
            *([residuals] if rows > columns and driver != "gelsy" else []),
            *([np.int32(rank), singular] if driver == "gelsd" else []),
        ]

    def call(a, b):
        solution, residuals, rank, singular = linalg.lstsq(a, b, driver=driver)
        return [
            solution,
            *([residuals] if rows > columns and driver != "gelsy" else []),
            *([rank, singular] if driver == "gelsd" else []),
        ]

    return record(
        f"lstsq/{driver}_{rows}x{columns}", call, reference, [dominant((rows, columns)), values((rows, 2))], REAL
    )


RANKS = fixed(np.array([np.diag([4, 2, 0.5, 0]), np.ones((4, 4))]))
TestSpectra = suite(
    record(
        "eigh",
        magnitudes(lambda x: linalg.eigh(hermitian(x))),
        magnitudes(lambda x: np.linalg.eigh(hermitian(x))),
        [spread((N, 5, 5))],
        rounds=4,
        cpu="the CPU's gradient is wrong for a batch",
    ),
    record(
        "eigh/upper",
        lambda x: linalg.eigh(x, "U")[0],
        lambda x: np.linalg.eigh(x, "U")[0],
        [values((N, 5, 5))],
        grad=False,
    ),
    record(
        "eigvalsh",
        lambda x: linalg.eigvalsh(hermitian(x)),
        lambda x: np.linalg.eigvalsh(hermitian(x)),
        [values((N, 5, 5))],
        cpu="the CPU's gradient is wrong for a batch",
    ),
    svd(4, 4),
    svd(6, 3),
    svd(3, 6),
    record("svdvals", linalg.svdvals, lambda x: np.linalg.svd(x, compute_uv=False), [spread((N, 4, 7))], REAL),
    record("matrix_rank", linalg.matrix_rank, lambda _: np.array([3, 1]), [RANKS]),
    record("matrix_rank/hermitian", lambda x: linalg.matrix_rank(-x, 1.0, True), lambda _: np.array([2, 1]), [RANKS]),
    record(
        "matrix_rank_tol",
        linalg.matrix_rank,
        lambda *_: np.array([[3, 1], [1, 1]]),
        [RANKS, fixed([[0.25], [3]])],
        REAL,
    ),
    record(
        "matrix_rank_atol_rtol",
        lambda x: linalg.matrix_rank(x, atol=0.25, rtol=0.25),
        lambda _: np.array([2, 1]),
        [RANKS],
    ),
    least_squares("gelsd", 7, 4),
    least_squares("gelsy", 3, 5),
    least_squares("gels", 7, 4),
    least_squares("gels", 3, 5),
)


def with_spectrum(singular, rows, dtype):
    rng = np.random.default_rng(0)
    parts = [rng.standard_normal((2, 2, side, len(singular))) for side in (rows, len(singular))]
    u, v = (np.linalg.qr(x[0] + 1j * x[1] if "complex" in dtype else x[0])[0] for x in parts)
    return u * singular, v


def assert_small(residual, dtype, scale=1.0):
    """A few rounding errors of `scale`, as LAPACK's own are."""
    assert np.abs(residual).max() <= 40 * np.finfo(dtype).eps * scale


def wide(tensors):
    return [each.numpy().astype(np.promote_types(each.numpy().dtype, "float64")) for each in tensors]


SPECTRA = {
    "ill_conditioned": lambda n: np.logspace(0, -6, n),
    "rank_deficient": lambda n: (np.arange(n) < n // 3) * np.linspace(1, 0.5, n),
    "clustered": lambda n: 1 - (np.arange(n) % 2) / 2,
}
hard_input = pytest.mark.parametrize(
    ("size", "dtype"),
    [
        pytest.param(9, "float32", marks=pytest.mark.engine),
        pytest.param(70, "complex64", marks=[pytest.mark.engine, pytest.mark.large]),
        pytest.param(131, "float32", marks=[pytest.mark.engine, pytest.mark.large]),
        *([(40, "float64"), (33, "complex128")] if has_float64 else []),
    ],
)


@hard_input
@pytest.mark.parametrize("kind", SPECTRA)
def test_residuals_of_orthogonal_factors(kind, size, dtype):
    singular = SPECTRA[kind](size)
    left, v = with_spectrum(singular, size + 5, dtype)
    a, h = (left @ adjoint(v)).astype(dtype), (v * (singular * (-1) ** np.arange(size)) @ adjoint(v)).astype(dtype)
    q, r = wide(linalg.qr(to_tensor(a), "complete"))
    u, s, vh = wide(linalg.svd(to_tensor(a), full_matrices=True))
    w, vectors = wide(linalg.eigh(to_tensor(h)))
    for residual in (
        q @ r - a,
        u[..., :size] * s[:, None] @ vh - a,
        s - np.sort(singular)[::-1],
        h @ vectors - vectors * w[:, None],
    ):
        assert_small(residual, dtype)
    for unitary in (q, u, vh, vectors):
        assert_small(adjoint(unitary) @ unitary - np.eye(unitary.shape[-1]), dtype)
    assert (np.diff(w) >= 0).all()


@hard_input
def test_residuals_of_triangular_factors(size, dtype):
    left, v = with_spectrum(np.logspace(0, -4, size), size, dtype)
    a, definite = (left @ adjoint(v)).astype(dtype), (v * np.logspace(0, -4, size) @ adjoint(v)).astype(dtype)
    p, lower, upper = wide(linalg.lu_unpack(*linalg.lu(to_tensor(a))))
    assert_small(p @ lower @ upper - a, dtype)
    inverse, factor = wide([paddle.inverse(to_tensor(a)), paddle._C_ops.cholesky(to_tensor(definite), False)])
    assert_small(a @ inverse - np.eye(size), dtype, np.abs(inverse).max())
    assert_small(factor @ adjoint(factor) - definite, dtype)
    assert_close(paddle.compat.slogdet(to_tensor(a))[1], np.linalg.slogdet(a.astype("complex128"))[1], 1e-4)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_no_square_leaves_the_range(scale):
    a = np.random.default_rng(0).standard_normal((6, 6))
    x = to_tensor(scale * a, "float32")
    assert_close(linalg.svd(x)[1], scale * np.linalg.svd(a)[1])
    assert_close(linalg.eigvalsh(x), scale * np.linalg.eigvalsh(a))
    assert_close(linalg.qr(x)[1], scale * np.linalg.qr(a)[1])
    assert_close(linalg.slogdet(x)[1], np.linalg.slogdet(scale * a)[1])


def test_nan_spoils_only_its_own_matrix():
    x = to_tensor([np.diag([1, 2]), [[1, 0], [np.nan, 1]]], "float32")
    for found, good in [(linalg.svdvals(x), [2, 1]), (linalg.eigvalsh(x), [1, 2])]:
        assert found[0].tolist() == good
        assert found[1].isnan().all()


def test_singular_input():
    x = to_tensor([np.eye(3), [[1, 2, 3], [2, 4, 6], [1, 1, 1]]], "float32")
    for call in (paddle.inverse, lambda x: linalg.solve(x, x), lambda x: linalg.matrix_power(x, -1)):
        with pytest.raises(ValueError, match=r"matrix 1 of the batch is singular"):
            call(x)
    with pytest.raises(ValueError, match=r"matrix 1 of the batch is not positive definite.*order 2"):
        linalg.cholesky(x)
    assert linalg.lu(x, get_infos=True)[2].tolist() == [0, 3]
    assert linalg.slogdet(x).tolist() == [[1, 0], [0, -np.inf]]
    x.stop_gradient = False
    assert_close(paddle.grad(linalg.det(x), x)[0][1], [[-2, 4, -2], [1, -2, 1], [0, 0, 0]])


def test_least_squares_of_deficient_rank_is_the_shortest():
    a, b = np.float32([[1, 2], [2, 4], [3, 6]]), np.float32([[1], [0], [2]])
    solution, residuals, rank, _ = linalg.lstsq(to_tensor(a), to_tensor(b), driver="gelsd")
    assert_close(solution, np.linalg.pinv(a.astype("float64")) @ b)
    assert (residuals.shape, rank.item()) == ([0], 1)


def test_lu_without_pivoting():
    packed, pivots = linalg.lu(paddle.to_tensor([[1.0, 2], [3, 4]]), pivot=False)
    assert (packed.tolist(), pivots.tolist()) == ([[1, 2], [3, -2]], [1, 2])


def test_a_pivot_outside_the_matrix_is_reported():
    with pytest.raises(IndexError, match="lu_unpack"):
        linalg.lu_unpack(paddle.eye(2), paddle.to_tensor([1, 3], "int32"))[0].numpy()


def test_an_inverse_takes_few_launches():
    x = paddle.eye(256)
    with tracing() as started:
        paddle.inverse(x)
    assert sum(started.values()) < 100


def test_eigenvalues_of_a_real_matrix_have_a_gradient():
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    x = paddle.to_tensor([[1.0, -2], [3, 0.5]], stop_gradient=False)
    assert_close(paddle.grad(linalg.eig(x)[0].square().sum().real(), x)[0], 2 * x.numpy().T)


def eigenvalue_gradient(device):
    paddle.set_device(device)
    x = to_tensor(spread((4, 4)).make(np.random.default_rng(0), "complex64", 0))
    x.stop_gradient = False
    found, vectors = linalg.eig(x)
    return found, linalg.eigvals(x.detach()), paddle.grad(found.abs().sum() + vectors.abs()[0].sum(), x)[0]


@pytest.mark.quick
def test_the_general_eigenproblem_uses_the_host_and_says_so():
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})
    expected = eigenvalue_gradient("cpu")
    with measuring() as moved:
        found = eigenvalue_gradient("opencl")
    assert moved["fallbacks"]
    for ours, theirs in zip(found, expected):
        assert ours.place.is_custom_place()
        assert_close(ours, theirs.numpy(), 2e-5)


def cofactors(a):
    def minor(i, j):
        return np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))

    return np.array([[(-1) ** (i + j) * minor(i, j) for j in range(len(a))] for i in range(len(a))])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_the_gradient_of_det_is_the_cofactors_at_every_rank(dtype):
    rng = np.random.default_rng(0)
    sparse = rng.integers(-2, 3, (40, 4, 4)) * (rng.random((40, 4, 4)) < 0.45)
    special = [np.diag([1e6, 0, 0, 0]), np.diag([1e6, 1e-3, 0, 2]), np.eye(4, k=1), np.zeros((4, 4)), np.ones((4, 4))]
    matrices = np.concatenate([special, sparse]) * (1 + 2j if dtype == "complex64" else 1)
    x = to_tensor(matrices, dtype)
    x.stop_gradient = False
    found = paddle.grad(linalg.det(x), x, to_tensor(np.ones(len(matrices)), dtype))[0].numpy()
    for ours, matrix in zip(found, matrices):
        assert_close(ours, cofactors(matrix).conj(), 2e-5, floor=1)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("options", [{}, {"hermitian": True}, {"tol": 0.5}, {"rtol": 0.1}], ids=str)
def test_a_matrix_that_is_not_finite_has_no_rank(value, options):
    with pytest.raises(ValueError, match="matrix 1 of the batch has a NaN or an infinity"):
        linalg.matrix_rank(to_tensor([np.eye(2), [[1, 0], [value, 1]]], "float32"), **options)


def test_least_squares_do_not_hide_a_nan():
    a, b = to_tensor([[1, 0], [np.nan, 1], [2, 2]], "float32"), paddle.ones([3, 1])
    assert linalg.lstsq(a, b, driver="gels")[0].isnan().all()
    with pytest.raises(ValueError, match="has a NaN"):
        linalg.lstsq(a, b)


@pytest.mark.engine
def test_a_zero_pivot_does_not_hide_a_nan():
    x = to_tensor([[0, 1], [np.nan, 1]], "float32")
    assert linalg.det(x).isnan()
    assert linalg.inv(x).isnan().all()


SOLVERS = {
    "solve": linalg.solve,
    "triangular": linalg.triangular_solve,
    "cholesky": lambda a, b: linalg.cholesky_solve(b, a),
}


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(("matrices", "sides"), [((), (3,)), ((2, 1), (3,)), ((1, 3), (2, 1)), ((1,), (0,))], ids=str)
def test_right_sides_that_share_a_matrix(name, matrices, sides):
    rng = np.random.default_rng(0)
    a = to_tensor(rng.uniform(-1, 1, (*matrices, 4, 4)) + 4 * np.eye(4), "float32")
    b = to_tensor(rng.uniform(-1, 1, (*sides, 4, 2)), "float32")
    a.stop_gradient = b.stop_gradient = False
    batch = np.broadcast_shapes(matrices, sides)
    weights = to_tensor(rng.uniform(-1, 1, (*batch, 4, 2)), "float32")
    shared, apart = SOLVERS[name](a, b), SOLVERS[name](a.expand([*batch, 4, 4]), b.expand([*batch, 4, 2]))
    for ours, expected in zip(*([x, *paddle.grad(x, [a, b], weights)] for x in (shared, apart))):
        assert_close(ours, expected.numpy())


@pytest.mark.parametrize("name", SOLVERS)
def test_a_shared_matrix_is_not_copied(name):
    a, b = paddle.eye(100), paddle.ones([500, 100, 1])
    before = paddle.device.memory_allocated()
    paddle.device.reset_max_memory_allocated()
    assert_close(SOLVERS[name](a, b), b.numpy())
    assert paddle.device.max_memory_allocated() - before < 4 << 20  # the copies would take 20 MB
