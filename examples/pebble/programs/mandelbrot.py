def steps(cx: float, cy: float) -> int:
    x = y = 0.0
    step = 0
    while step < 100 and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        step += 1
    return step


def total_steps(size: int) -> int:
    total = 0
    for row in range(size):
        for column in range(size):
            total += steps(2.0 * column / size - 1.5, 2.0 * row / size - 1.0)
    return total


print(total_steps(500))
