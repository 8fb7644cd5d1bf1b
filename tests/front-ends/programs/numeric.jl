# Julia's numeric functions. With a second argument, that libjithost.so compiles them.
using InteractiveUtils, Libdl

function mandelbrot(rounds::Int)
    inside = 0
    for column in 0:6rounds, row in 0:100
        z, c, steps = 0.0im, complex(column / 2rounds - 2, row / 50 - 1), 0
        while abs2(z) < 4 && (steps += 1) < 200
            z = z^2 + c
        end
        inside += steps
    end
    Float64(inside)
end

function collatz(rounds::Int)
    longest = 0
    for start in 1:2000rounds
        n, steps = start, 0
        while n != 1
            n, steps = iseven(n) ? n ÷ 2 : 3n + 1, steps + 1
        end
        longest = max(longest, steps)
    end
    Float64(longest)
end

function series(rounds::Int)
    total = 0.0
    for k in 1:100_000rounds
        x = 1 / k
        total += evalpoly(x, (0.5, -0.25, 0.125)) * sqrt(x) + floor(3x) + count_ones(k) * x
    end
    total
end

fibonacci(n::Int) = n < 2 ? Float64(n) : fibonacci(n - 1) + fibonacci(n - 2)

function call(library, name, arguments...)
    words = (map(UInt, arguments)..., UInt(0), UInt(0), UInt(0))
    fault = ccall(dlsym(library, name), Ptr{Cvoid}, (UInt, UInt, UInt, UInt, UInt), words[1], words[2], words[3], words[4], words[5])
    fault == C_NULL || error(unsafe_string(ccall(dlsym(library, :jh_error_message), Cstring, (Ptr{Cvoid},), fault)))
end

# Julia's code takes its task's stack of roots as a `swiftself` argument, which a C function has to pass on.
function compile(library, f)
    text = sprint(io -> code_llvm(io, f, (Int,); raw=true, dump_module=true, debuginfo=:none))
    name = match(r"define swiftcc double (@julia_\w+)\(ptr nonnull swiftself", text)[1]
    text *= """
        define double @entry(ptr %roots, i64 %n) {
          %result = call swiftcc double $name(ptr swiftself %roots, i64 %n)
          ret double %result
        }"""
    handles, entry = zeros(UInt, 3), "entry"
    GC.@preserve handles text entry begin
        call(library, :jh_host_new, 0, pointer(handles, 1))
        call(library, :jh_module_read, handles[1], pointer(entry), pointer(text), sizeof(text), pointer(handles, 2))
        call(library, :jh_load, handles[1], handles[2])
        call(library, :jh_function_address, handles[1], pointer(entry), pointer(handles, 3))
    end
    n -> ccall(Ptr{Cvoid}(handles[3]), Float64, (Ptr{Cvoid}, Int), ccall(:jl_get_pgcstack, Ptr{Cvoid}, ()), n)
end

processor_seconds() = ccall(:clock, Clong, ()) / 1e6

function main(rounds, library)
    seconds = 0.0
    for (f, n) in ((mandelbrot, rounds), (collatz, rounds), (series, rounds), (fibonacci, 20 + round(Int, 3log(rounds))))
        compiled = library === nothing ? f : compile(library, f)
        compiled(1)
        start = processor_seconds()
        result = compiled(n)
        seconds += processor_seconds() - start
        println(f, " ", result)
    end
    println(stderr, "seconds: ", seconds)
end

main(parse(Int, ARGS[1]), length(ARGS) > 1 ? dlopen(ARGS[2]) : nothing)
