// glibc gives argc, argv and envp to each constructor.
static int count = -1;
static char **words, **environment;

__attribute__((constructor)) static void early(int argc, char **argv, char **envp) {
  count = argc, words = argv, environment = envp;
}

int main(int argc, char **argv, char **envp) { return !(count == argc && words == argv && environment == envp); }
