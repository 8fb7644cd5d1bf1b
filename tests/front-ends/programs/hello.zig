const std = @import("std");

pub fn main() !void {
    try std.fs.File.stdout().writeAll("hello, world\n");
    std.debug.print("{d} and {d:.2}\n", .{ 6 * 7, 0.125 });
}
