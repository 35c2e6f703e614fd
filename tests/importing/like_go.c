/* What a Go library is known by. Go makes its own system calls, so loading one takes coverage from
 * whoever has no kernel source. Unlike a real one, this can be unloaded again. */
void _cgo_topofstack(void)
{
}
