/* Only its name matters. */
int mpi_version = 1;
