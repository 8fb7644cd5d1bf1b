// Throws from a host function, through a landing pad in JIT code and through jh_call.

#include <jithost.h>

#include <cassert>
#include <cstdio>

static const char TEXT[] = R"(
@message = constant [11 x i8] c"cleaned up\00"
declare void @raise_unless_zero(i32)
declare i32 @puts(ptr)
declare i32 @__gxx_personality_v0(...)
define i32 @relay(i32 %number) personality ptr @__gxx_personality_v0 {
  invoke void @raise_unless_zero(i32 %number) to label %done unwind label %cleanup
done:
  ret i32 %number
cleanup:
  %exception = landingpad { ptr, i32 } cleanup
  call i32 @puts(ptr @message)
  resume { ptr, i32 } %exception
})";

static void raise_unless_zero(int number) {
    if (number) throw number;
}

int main() {
    jh_host *host;
    jh_module *module;
    jh_function *relay;
    assert(!jh_host_new(nullptr, &host) && !jh_open_library(host, "libstdc++.so.6"));
    assert(!jh_define_function(host, "raise_unless_zero", reinterpret_cast<jh_code>(raise_unless_zero)));
    assert(!jh_module_read(host, "relay", TEXT, sizeof TEXT - 1, &module) && !jh_load(host, module));
    assert(!jh_function_find(host, "relay", &relay));
    for (int number = 7; number >= 0; number -= 7) {
        try {
            jh_value argument = {JH_INT, {number}}, result;
            assert(!jh_call(relay, &argument, 1, &result));
            std::printf("returned %d\n", static_cast<int>(result.of.integer));
        } catch (int thrown) {
            std::printf("caught %d\n", thrown);
        }
    }
    jh_function_free(relay);
    jh_module_free(module);
    jh_host_free(host);
}
