from math import cos, pi, sin

from support import ExampleTest, example, numbers


def peak_and_integral(size):
    """Solves directly, in the stencil's eigenvectors, which are sines."""
    h = 1 / (size + 1)
    points = range(1, size + 1)
    cells = [(i, j) for i in points for j in points]
    u = [0] * len(cells)
    for k, m in cells:
        mode = [2 * h * sin(k * i * pi * h) * sin(m * j * pi * h) for i, j in cells]
        source = sum(v * h * h * (j * h + 2 * i * h) for v, (i, j) in zip(mode, cells))
        weight = source / (4 - 2 * cos(k * pi * h) - 2 * cos(m * pi * h))
        u = [old + weight * v for old, v in zip(u, mode)]
    return max(u), h * h * sum(u)


class ConjugateGradients(ExampleTest):
    def test_any_cut_reaches_the_direct_solution(self):
        for size, worlds in [(1, [1]), (5, [4, 5]), (11, [1, 2, 3])]:
            expected = peak_and_integral(size)
            for ranks in worlds:
                with self.subTest(size=size, ranks=ranks):
                    output = self.output_of(
                        example("conjugate_gradients", "--ranks", ranks, "--size", size))
                    [found] = numbers(r"^peak (\S+), integral (\S+)$", output)
                    for value, exact in zip(found, expected):
                        self.assertAlmostEqual(value, exact, delta=1e-9)

    def test_more_ranks_than_columns(self):
        self.assert_refused(example("conjugate_gradients", "--ranks", 4, "--size", 3),
                            "--ranks exceeds --size")
