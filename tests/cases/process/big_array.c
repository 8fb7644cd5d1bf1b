// A static array of 1.6 GiB, which the default code model allows.
static char room[1640L << 20];

int main(int argc, char **argv) {
  volatile char *bytes = room;
  bytes[sizeof room - argc] = 1;
  return bytes[sizeof room - 1] != 1;
}
