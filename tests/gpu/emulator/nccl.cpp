// NCCL between processes. A group is a folder, where each rank leaves a file for each collective.

#include "emulator.h"
#include <algorithm>
#include <unistd.h>
#include <vector>

using std::string;

namespace {

constexpr int CUDA_ERROR = 1;
constexpr int UINT8 = 1, INT64 = 4, FLOAT32 = 7, FLOAT64 = 8;
constexpr int SUM = 0, MAX = 2, MIN = 3;

struct Id { char name[128]; };

struct Group {
    string path;
    int rank, size, round = 0;

    string file(int of) const { return path + "/" + std::to_string(round) + "-" + std::to_string(of); }

    // All ranks' bytes, in their order.
    std::vector<char> exchange(const void* own, size_t bytes) {
        round++;
        string draft = file(rank) + "-draft";
        FILE* out = fopen(draft.c_str(), "wb");
        REQUIRE(out && fwrite(own, 1, bytes, out) == bytes && fclose(out) == 0);
        REQUIRE(rename(draft.c_str(), file(rank).c_str()) == 0);
        std::vector<char> all(size * bytes);
        for (int other = 0; other < size; other++) {
            FILE* in;
            for (int waited = 0; !(in = fopen(file(other).c_str(), "rb")); waited++) {
                REQUIRE(waited < 120000);
                usleep(1000);
            }
            REQUIRE(fread(all.data() + other * bytes, 1, bytes, in) == bytes && fgetc(in) == EOF);
            fclose(in);
        }
        return all;
    }
};

// Has `finish` write the result from all ranks' bytes.
int collective(Group* group, const void* from, size_t bytes, void* to, size_t result_bytes,
               std::function<void(const char*)> finish) {
    if (starves("ncclCollective")) return CUDA_ERROR;
    return queue([=] {
        require_allocated(from, bytes), require_allocated(to, result_bytes);
        finish(group->exchange(from, bytes).data());
    });
}

template <class T> int reduce(const void* from, void* to, size_t count, int op, Group* group) {
    REQUIRE(op == SUM || op == MAX || op == MIN);
    return collective(group, from, count * sizeof(T), to, count * sizeof(T), [=](const char* all) {
        for (size_t n = 0; n < count * group->size; n++) {
            T x = ((const T*)all)[n], &y = ((T*)to)[n % count];
            y = n < count ? x : op == SUM ? y + x : op == MAX ? std::max(y, x) : std::min(y, x);
        }
    });
}

} // namespace

extern "C" {

int ncclGetVersion(int* version) { return *version = fault("nccl", 23203), 0; }

int ncclGetUniqueId(Id* id) {
    string path = folder() + "/group-XXXXXX";
    REQUIRE(mkdtemp(path.data()));
    return *id = {}, strcpy(id->name, path.c_str() + folder().size()), 0;
}

int ncclCommInitRank(Group** group, int size, Id id, int rank) {
    REQUIRE(rank >= 0 && rank < size);
    if (starves("ncclCommInitRank")) return CUDA_ERROR;
    *group = new Group{folder() + id.name, rank, size};
    return (*group)->exchange(&id, sizeof id), 0;
}

int ncclAllReduce(const void* from, void* to, size_t count, int type, int op, Group* group, void*) {
    REQUIRE(type == INT64 || type == FLOAT32 || type == FLOAT64);
    return (type == INT64 ? reduce<int64_t> : type == FLOAT32 ? reduce<float> : reduce<double>)(from, to, count, op, group);
}

int ncclBroadcast(const void* from, void* to, size_t count, int type, int root, Group* group, void*) {
    REQUIRE(type == UINT8 && root >= 0 && root < group->size);
    return collective(group, from, count, to, count, [=](const char* all) { memcpy(to, all + root * count, count); });
}

int ncclAllGather(const void* from, void* to, size_t count, int type, Group* group, void*) {
    REQUIRE(type == UINT8);
    size_t bytes = count * group->size;
    return collective(group, from, count, to, bytes, [=](const char* all) { memcpy(to, all, bytes); });
}

} // extern "C"
