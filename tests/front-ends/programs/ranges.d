// Templates of Phobos, without D's runtime.
import core.stdc.stdio, core.stdc.stdlib, std.algorithm, std.range;

extern (C) int main(int count, char** words) {
    auto numbers = (cast(uint*) malloc(20_000 * uint.sizeof))[0 .. 20_000];
    ulong state = 1, total;
    foreach (round; 0 .. 2 * atoi(words[1])) {
        foreach (ref number; numbers) number = cast(uint)((state = state * 6364136223846793005 + 1) >> 40);
        auto sorted = numbers.sort!((a, b) => a > b);
        total += sorted.uniq.filter!(x => x % 3 == 0).map!(x => ulong(x) * x).sum + numbers.stride(7).maxElement;
    }
    printf("%lu\n", total);
    return 0;
}
