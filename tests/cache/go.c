/* Stands in for a Go library, which reltap knows by this symbol. */
void _cgo_topofstack(void)
{
}
