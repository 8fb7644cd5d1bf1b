def tree(depth: int) -> list:
    if depth == 0:
        return [None, None]
    return [tree(depth - 1), tree(depth - 1)]


def count(node: list) -> int:
    if node[0] is None:
        return 1
    return 1 + count(node[0]) + count(node[1])


def main(deepest: int) -> int:
    total = count(tree(deepest + 1))
    lasting = tree(deepest)
    trees = 65536
    for depth in range(4, deepest + 1, 2):
        for _ in range(trees):
            total += count(tree(depth))
        trees //= 4
    return total + count(lasting)


print(main(16))
