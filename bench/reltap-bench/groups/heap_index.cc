// The heap group's C++ job. Each of two threads indexes the words of made-up documents, so many
// times as the argument says, with the standard library's strings and containers.
#include <cstdlib>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace
{

std::string make_document(std::minstd_rand &random)
{
    std::string text;
    for (int i = 0; i < 100; i++)
        text += "a-rather-long-word-" + std::to_string(random() % 2000) + ' ';
    return text;
}

std::vector<std::string> split(const std::string &text)
{
    std::vector<std::string> words;
    std::istringstream stream(text);
    for (std::string word; stream >> word;)
        words.push_back(word);
    return words;
}

void build_indexes(long rounds, size_t *found)
{
    std::minstd_rand random(static_cast<unsigned>(rounds));
    for (long round = 0; round < rounds; round++) {
        std::map<std::string, std::vector<int>> index;
        for (int document = 0; document < 100; document++)
            for (const std::string &word : split(make_document(random)))
                index[word].push_back(document);
        *found += index.size();
    }
}

} // namespace

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1;
    size_t found[2] = {};
    std::thread one(build_indexes, rounds, &found[0]), other(build_indexes, rounds, &found[1]);
    one.join();
    other.join();
    return found[0] != found[1];
}
