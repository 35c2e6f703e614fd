/* Threads pass containers of all sizes to each other, and a forked child frees them too. It prints
 * a digest of their contents, which a block in the wrong size class would spoil. */
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <future>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

struct alignas(128) Block {
    unsigned char bytes[13000];
};

struct Goods {
    std::map<unsigned, std::string> texts;
    std::vector<std::unique_ptr<Block>> blocks;
};

Goods rework(Goods goods, unsigned seed)
{
    std::minstd_rand random(seed);
    goods.blocks.resize(16);
    for (int i = 0; i < 2000; i++) {
        size_t length = random() % (size_t{16} << random() % 14);
        goods.texts[random() % 64] = std::string(length, static_cast<char>('a' + i % 26));
        auto &block = goods.blocks[random() % goods.blocks.size()];
        block = std::make_unique<Block>();
        block->bytes[sizeof block->bytes - 1] = static_cast<unsigned char>(i);
        try {
            goods.texts.at(random() % 128) += '!';
        } catch (const std::out_of_range &) {
            goods.texts.erase(random() % 64);
        }
    }
    return goods;
}

uint64_t digest(const Goods &goods)
{
    uint64_t sum = 0;
    for (const auto &entry : goods.texts)
        for (char letter : entry.second)
            sum = sum * 31 + static_cast<unsigned char>(letter);
    for (const auto &block : goods.blocks)
        sum = sum * 31 + block->bytes[sizeof block->bytes - 1] +
              reinterpret_cast<uintptr_t>(block.get()) % alignof(Block);
    return sum;
}

} // namespace

int main()
{
    std::vector<Goods> all(3);
    for (unsigned round = 0; round < 3; round++) {
        std::vector<std::future<Goods>> work;
        work.reserve(all.size());
        for (unsigned i = 0; i < all.size(); i++)
            work.push_back(
                std::async(std::launch::async, rework, std::move(all[i]), 1 + round + i));
        for (unsigned i = 0; i < all.size(); i++)
            all[(i + 1) % all.size()] = work[i].get();
    }
    int status = 0;
    if (fork() == 0)
        _exit(static_cast<int>(digest(rework(std::move(all[0]), 9)) % 100));
    wait(&status);
    for (const Goods &goods : all)
        std::printf("digest %jx\n", static_cast<uintmax_t>(digest(goods)));
    std::printf("child %#x\n", status);
    return 3;
}
