from math import floor, sqrt


def entry(i: int, j: int) -> float:
    return 1.0 / ((i + j) * (i + j + 1) / 2 + i + 1)


def multiply(vector: list[float], transposed: bool) -> list[float]:
    size = len(vector)
    product = [0.0] * size
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += (entry(j, i) if transposed else entry(i, j)) * vector[j]
        product[i] = total
    return product


def dot(u: list[float], v: list[float]) -> float:
    return sum(x * y for x, y in zip(u, v))


def spectral_norm(size: int) -> float:
    u = v = [1.0] * size
    for _ in range(10):
        v = multiply(multiply(u, False), True)
        u = multiply(multiply(v, False), True)
    return sqrt(dot(u, v) / dot(v, v))


print(floor(1000000000 * spectral_norm(400)))
