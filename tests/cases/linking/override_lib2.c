double j0(double x) { return 9; }
