// Listens while memory is released by C, by a system call from Go, and by Go's own collector.
package main

// #include <stdlib.h>
// #include "listener.h"
import "C"

import (
	"fmt"
	"runtime/debug"
	"syscall"
	"unsafe"
)

const size = 40 << 20

func listenAndSum(bytes []byte) (total int) {
	for i := 0; i < size; i += 1024 {
		bytes[i] = 3
	}
	C.listener_start(C.uintptr_t(uintptr(unsafe.Pointer(&bytes[0]))), size)
	for i := 0; i < size; i += 1024 {
		total += int(bytes[i])
	}
	return total
}

func report(what string, total int) {
	fmt.Println(what, total, C.GoString(C.listener_stop()))
}

func main() {
	block := C.malloc(size)
	total := listenAndSum(unsafe.Slice((*byte)(block), size))
	C.free(block)
	report("free", total)

	pages, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		panic(err)
	}
	total = listenAndSum(pages)
	if err := syscall.Munmap(pages); err != nil {
		panic(err)
	}
	report("munmap", total)

	total = listenAndSum(make([]byte, size))
	debug.FreeOSMemory()
	report("collector", total)
}
