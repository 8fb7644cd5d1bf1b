int answer(void) { return 41; }
int from_library(void) { return 7; }
