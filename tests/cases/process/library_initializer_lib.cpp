extern int first_value;
int *made_by_library = new int(6 * first_value);
