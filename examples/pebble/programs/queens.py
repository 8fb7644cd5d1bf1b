def place(row: int, size: int, columns: list, rising: list, falling: list) -> int:
    if row == size:
        return 1
    solutions = 0
    for column in range(size):
        up = row + column
        down = row - column + size
        if columns[column] and rising[up] and falling[down]:
            columns[column] = rising[up] = falling[down] = False
            solutions += place(row + 1, size, columns, rising, falling)
            columns[column] = rising[up] = falling[down] = True
    return solutions


size = 12
print(place(0, size, [True] * size, [True] * (2 * size), [True] * (2 * size)))
