// A library that the program is linked with comes before the C and maths libraries, even if it is not the first.
#include <stdlib.h>

double j0(double);

int main(void) { return rand() != 4 || j0(1) != 9; }
