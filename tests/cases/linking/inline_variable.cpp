// Inline variables whose names the C and maths libraries have too, for functions and for variables.
extern "C" int printf(const char *, ...);

inline double gamma = 1.4;
inline int index = 3, daylight = 5;
inline thread_local int rindex = 7;

int main(int argc, char **) {
  index += argc, daylight += argc, rindex += argc;
  printf("%g %d %d %d\n", gamma, index, daylight, rindex);
}
