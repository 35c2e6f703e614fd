/* What the tests need of C++: each form of new and delete, exceptions and destructors. */
#include <cstddef>
#include <new>
#include <stdexcept>
#include <unistd.h>

namespace
{
const std::align_val_t wide{256};

struct Counted {
    int *count;
    ~Counted()
    {
        ++*count;
    }
};
} // namespace

extern "C" {

char *new_array(size_t size)
{
    return new char[size];
}

void delete_array(const char *array)
{
    delete[] array;
}

/* Forms are numbered from 0; NULL means that there are no more. Those from 6 on are aligned. */
void *new_by_form(int form, size_t size)
{
    switch (form) {
    case 0:
    case 1:
        return operator new(size);
    case 2:
    case 3:
        return operator new[](size);
    case 4:
        return operator new(size, std::nothrow);
    case 5:
        return operator new[](size, std::nothrow);
    case 6:
    case 7:
        return operator new(size, wide);
    case 8:
    case 9:
        return operator new[](size, wide);
    case 10:
        return operator new(size, wide, std::nothrow);
    case 11:
        return operator new[](size, wide, std::nothrow);
    default:
        return nullptr;
    }
}

void delete_by_form(int form, void *block, size_t size)
{
    switch (form) {
    case 0:
        return operator delete(block);
    case 1:
        return operator delete(block, size);
    case 2:
        return operator delete[](block);
    case 3:
        return operator delete[](block, size);
    case 4:
        return operator delete(block, std::nothrow);
    case 5:
        return operator delete[](block, std::nothrow);
    case 6:
        return operator delete(block, wide);
    case 7:
        return operator delete(block, size, wide);
    case 8:
        return operator delete[](block, wide);
    case 9:
        return operator delete[](block, size, wide);
    case 10:
        return operator delete(block, wide, std::nothrow);
    default:
        return operator delete[](block, wide, std::nothrow);
    }
}

bool new_throws(size_t size)
{
    try {
        void *volatile block = operator new(size);
        operator delete(block);
        return false;
    } catch (const std::bad_alloc &) {
        return true;
    }
}

/* Weak, so that the call below goes through a relocation. */
__attribute__((weak)) int throw_if(int wanted)
{
    if (wanted)
        throw std::runtime_error("as asked");
    return 0;
}

bool catches(int wanted)
{
    try {
        return throw_if(wanted) != 0;
    } catch (const std::runtime_error &) {
        return true;
    }
}

/* Counts its destructor, which runs also if the thread is cancelled in the read. */
long read_with_destructor(int file, int *destructors)
{
    Counted counted{destructors};
    char byte;
    return read(file, &byte, 1);
}
}
