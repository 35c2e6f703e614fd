/* It is linked with a wide hole before its data. */
int far_data = 1;
