def count_primes(limit: int) -> int:
    is_prime = [True] * limit
    count = 0
    for n in range(2, limit):
        if is_prime[n]:
            count += 1
            for multiple in range(n + n, limit, n):
                is_prime[multiple] = False
    return count


print(count_primes(5000000))
